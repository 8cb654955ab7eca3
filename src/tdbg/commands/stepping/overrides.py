"""Replacing a tensor in the stepper."""

from __future__ import annotations

from tdbg.commands import groups
from tdbg.commands.arguments import EXPRESSION, tensor_names
from tdbg.commands.command import Argument, command
from tdbg.commands.cursor import Cursor
from tdbg.commands.stepping.screens import move_view
from tdbg.commands.values import expressions
from tdbg.commands.views import View
from tdbg.model import injection

_TENSOR = Argument(
    "name", value="TENSOR", complete=tensor_names, help="a tensor, or a node for its first output"
)


@command(
    "inject",
    "inject_value",
    "override",
    "override_value",
    group=groups.STEPPING,
    arguments=[
        _TENSOR,
        EXPRESSION,
    ],
    examples=[
        ("inject standardize/std_1:0 `standardize/std_1:0` + 1e-5", "add an epsilon"),
        ("inject head.bias 0", "one number fills the tensor"),
    ],
)
def inject(cursor: Cursor, name: str, expression: str) -> View:
    """Replace a tensor by the value of an expression, for all that follows from it.

    The value is cast to the tensor's dtype, and has its shape or is one number. It is written into
    the tensor's memory, so views of that memory show it too. On a recording, only what depends on
    it is recomputed, and nothing that is stored changes. In a running program, a view of a weight
    or of a data set is replaced instead, and what it was a view of stays as it was.
    """
    stepper = cursor.open_stepper()
    target = stepper.target(name)
    result = expressions.evaluate(cursor, expression).result
    values = injection.fitted(result, *target) if target else injection.as_numbers(result)
    return move_view(cursor, stepper, stepper.inject(name, values))


@command(
    "uninject",
    "remove_override",
    group=groups.STEPPING,
    arguments=[_TENSOR],
    examples=[("uninject head.bias", "")],
)
def uninject(cursor: Cursor, name: str) -> View:
    """Remove a tensor's override. Other overrides stay."""
    stepper = cursor.open_stepper()
    return move_view(cursor, stepper, stepper.remove_override(name))
