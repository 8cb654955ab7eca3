"""Opening the stepper, and moving in it."""

from __future__ import annotations

from tdbg.commands import groups
from tdbg.commands.arguments import natural, positive, tensor_names
from tdbg.commands.command import Argument, command
from tdbg.commands.cursor import Cursor
from tdbg.commands.stepping.screens import move_view, nodes_view
from tdbg.commands.views import Paragraph, View
from tdbg.errors import UsageError

_TIMES = Argument("-t", "--num_times", value="N", parse=positive, help="go N nodes (default: 1)")


@command("invoke_stepper", group=groups.STEPPING, examples=[("invoke_stepper", "")])
def invoke_stepper(cursor: Cursor) -> View:
    """Open the stepper on this step, and list its nodes.

    The stepper runs a step op by op, and can replace any tensor on the way. Its other commands open
    it too. While it is open, `pt` and `eval` give its present values.
    """
    return nodes_view(cursor, cursor.open_stepper())


@command(
    "lsn",
    "list_sorted_nodes",
    group=groups.STEPPING,
    arguments=[
        Argument(
            "-l", "--lower_bound", value="N", parse=natural, default=0, help="begin at node N"
        ),
        Argument("-u", "--upper_bound", value="N", parse=natural, help="end before node N"),
    ],
    examples=[("lsn", ""), ("lsn -l 6 -u 12", "six of them")],
)
def list_sorted_nodes(cursor: Cursor, lower_bound: int, upper_bound: int | None) -> View:
    """List the step's nodes in order, with `-->` at the next one to run.

    A click on a node goes there. The labels are P for an input or a weight, U for a node that has
    no tensor to replace, H for one that you have stopped at (in a running program, any that has
    run), I for one whose values need no recomputing, O for one with an injected value, and D for a
    weight that is already updated.
    """
    if upper_bound is not None and upper_bound <= lower_bound:
        raise UsageError(f"-u {upper_bound} must be above -l {lower_bound}.")
    stepper = cursor.open_stepper()
    if lower_bound and lower_bound >= len(stepper.nodes):
        raise UsageError(f"-l {lower_bound} is too high: there are {len(stepper.nodes):,} nodes.")
    return nodes_view(cursor, stepper, lower_bound, upper_bound)


@command(
    "step",
    "st",
    group=groups.STEPPING,
    arguments=[_TIMES],
    examples=[("step", ""), ("step -t 8", "")],
)
def step(cursor: Cursor, num_times: int | None) -> View:
    """Run the next node, and show where its inputs came from, what it updated, and its value.

    Inputs are marked with tfdbg's words: `override` for an injected value, `handle` for a tensor
    that you have stopped at, `dumped_intermediate` for one that was computed on the way, and
    `client` for a weight or other data from outside the step.
    """
    stepper = cursor.open_stepper()
    return move_view(cursor, stepper, stepper.step(num_times or 1))


@command("s", group=groups.STEPPING, arguments=[_TIMES], examples=[("s", "")])
def open_or_step(cursor: Cursor, num_times: int | None) -> View:
    """Open the stepper or, if it is open, step."""
    if cursor.stepper is None and num_times is None:
        return invoke_stepper.handler(cursor)
    return step.handler(cursor, num_times)


@command(
    "cont",
    "ct",
    "c",
    group=groups.STEPPING,
    arguments=[
        Argument("name", value="TENSOR", complete=tensor_names, help="a tensor, or a node"),
        Argument("-r", "--restore_variable_values", help="first restore the updated weights"),
        Argument(
            "-i",
            "--invalidate_from_updated_variables",
            help="keep the updates: the next `cont` to an earlier tensor uses the new weights",
        ),
    ],
    examples=[("cont standardize/div_1:0", "stop right after the division")],
)
def cont(
    cursor: Cursor,
    name: str,
    restore_variable_values: bool,
    invalidate_from_updated_variables: bool,
) -> View:
    """Go on until this tensor is computed, and show it.

    On a recording the tensor may lie behind. Updates that the move goes back over are undone.
    """
    stepper = cursor.open_stepper()
    move = stepper.cont(
        name, restore=restore_variable_values, invalidate=invalidate_from_updated_variables
    )
    return move_view(cursor, stepper, move)


@command("back", group=groups.STEPPING, arguments=[_TIMES], examples=[("back", "")])
def back(cursor: Cursor, num_times: int | None) -> View:
    """Step in reverse, on a recording. Updates are undone on the way, and overrides stay."""
    stepper = cursor.open_stepper()
    return move_view(cursor, stepper, stepper.back(num_times or 1))


@command("restore", group=groups.STEPPING, examples=[("restore", "")])
def restore(cursor: Cursor) -> View:
    """Give the updated weights their earlier values, by going back to before the first update."""
    stepper = cursor.open_stepper()
    return move_view(cursor, stepper, stepper.restore())


@command("exit_stepper", "leave", group=groups.STEPPING, examples=[("exit_stepper", "")])
def exit_stepper(cursor: Cursor) -> View:
    """Leave the stepper. On a recording, its overrides are dropped."""
    was_open = cursor.stepper is not None
    cursor.close_stepper()
    text = "The stepper is closed." if was_open else "The stepper was not open."
    return View({"was_open": was_open}, [Paragraph(text)])
