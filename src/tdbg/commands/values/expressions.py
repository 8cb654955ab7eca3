"""Evaluates the user's Python expression, in which tensors stand in backticks."""

from __future__ import annotations

import ast
import contextlib
import io
import re
import sys
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tdbg.commands.confined import evaluator
from tdbg.commands.cursor import Cursor
from tdbg.commands.progress import Cancelled
from tdbg.commands.values import references
from tdbg.commands.values.references import Reference
from tdbg.errors import UsageError
from tdbg.model.dtypes import Array, computable

_VARIABLE = "_tensor_{}_"
_LONGEST_CAUSE = 300


class Evaluation(NamedTuple):
    """`references` are by the text in their backticks. `printed` is what went to stdout."""

    result: Any
    references: dict[str, Reference]
    printed: str


def evaluate(cursor: Cursor, expression: str) -> Evaluation:
    """It runs any Python, unless the cursor is confined. Any failure is a UsageError."""
    pieces = expression.split("`")
    if len(pieces) % 2 == 0:
        raise UsageError(f"a backtick is not closed in {expression}")
    # A name never becomes code: a variable of ours stands for it.
    variables = {text: _VARIABLE.format(n) for n, text in enumerate(dict.fromkeys(pieces[1::2]))}
    pieces[1::2] = [f" {variables[text]} " for text in pieces[1::2]]
    flags = ast.PyCF_ONLY_AST if cursor.is_confined else 0
    code = _compiled("".join(pieces).strip(), expression, flags)
    found = {text: references.resolve(cursor, text) for text in variables}
    tensors = {variables[t]: _own_copy(references.values_of(cursor, r)) for t, r in found.items()}
    cursor.progress.report("evaluating")
    with contained(cursor, expression) as printed:
        if cursor.is_confined:
            result = evaluator.evaluate(code, tensors)
        else:
            # The built-in `exit` would close the standard input before it raises.
            result = eval(code, {"np": np, "exit": sys.exit, "quit": sys.exit, **tensors})
    return Evaluation(result, found, printed.getvalue())


@contextlib.contextmanager
def contained(cursor: Cursor, expression: str) -> Iterator[io.StringIO]:
    """For the user's code: it can be cancelled, warns of nothing, and prints into what is given."""
    try:
        with (
            warnings.catch_warnings(),
            np.errstate(all="ignore"),
            contextlib.redirect_stdout(io.StringIO()) as printed,
            cursor.progress.interruptible(),
        ):
            warnings.simplefilter("ignore")
            yield printed
    except (Cancelled, KeyboardInterrupt, evaluator.Refused):
        raise
    except BaseException as error:
        advice = _advice(expression) if isinstance(error, NameError) else ""
        raise UsageError(f"the expression raised {_cause(error)}{advice}") from None


def _compiled(source: str, expression: str, flags: int) -> Any:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return compile(source, "<expression>", "eval", flags, dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        why = error.msg if isinstance(error, SyntaxError) else str(error) or "it is too deep"
        problem = f"{expression!r} is no Python expression: {why.rstrip('.?')}."
        raise UsageError(problem + _advice(expression)) from None


def _own_copy(array: Array) -> Array:
    """A read-only flag can be switched off, so it would not protect the values that are held.

    Sums in bfloat16 or float8 would lose most of their terms, so those are widened.
    """
    copy = computable(array)
    copy = array.copy(order="K") if copy is array else copy
    copy.flags.writeable = False
    return copy


def _cause(error: BaseException) -> str:
    try:
        message = " ".join(str(error).split())
    except Exception:
        message = ""
    if len(message) > _LONGEST_CAUSE:
        message = message[:_LONGEST_CAUSE] + ".."
    name = next(kind for kind in type(error).__mro__ if kind.__name__[0] != "_").__name__
    return (
        f"{name}: {message}{'.' * (not re.search(r'[.?!]$', message))}" if message else f"{name}."
    )


def _advice(expression: str) -> str:
    return "" if "`" in expression else " A tensor's name goes in backticks."
