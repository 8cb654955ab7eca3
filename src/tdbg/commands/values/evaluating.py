"""`eval`: NumPy expressions over tensors."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from tdbg.analysis import wording
from tdbg.analysis.arrays import digits, scans, slices
from tdbg.commands import groups
from tdbg.commands.arguments import EXPRESSION, PLACE
from tdbg.commands.command import command
from tdbg.commands.cursor import Cursor
from tdbg.commands.values import display, expressions
from tdbg.commands.values.expressions import Evaluation
from tdbg.commands.values.options import DISPLAY, Options
from tdbg.commands.views import Lines, Paragraph, Phrase, Section, View, ViewPart
from tdbg.errors import UsageError
from tdbg.model.dtypes import Array

_DEEPEST_DATA = 8
_LONGEST_TEXT = 4000


@command(
    "eval",
    "ev",
    group=groups.TENSORS,
    arguments=[
        EXPRESSION,
        *DISPLAY,
        *PLACE,
    ],
    examples=[
        ("eval np.argwhere(`standardize/std_1:0` == 0)", "the indices of its zeros"),
        ("eval np.linalg.norm(`head.weight`)", "a weight's norm"),
        ("eval `filters.weight` - `filters.weight@9` -H", "how the last update moved it"),
        ('eval "(`slice_1:0` >= 4).mean(axis=(0, 2))"', "the share of saturated readings"),
    ],
)
def evaluate(cursor: Cursor, expression: str, **options: Any) -> View:
    """Evaluate a Python expression over tensors, and show the result as `pt` would.

    A tensor's name in backticks stands for its values, as a read-only NumPy array. `NAME@STEP` is
    that tensor in another step. A slice goes after the closing backtick. bfloat16 and float8 are
    widened to float32, so that sums are right.

    The long form of tfdbg works too: `[DEVICE:]NODE:SLOT[:DEBUG_OP][[0]]`, where the debug op is
    DebugIdentity, DebugNanCount or DebugNumericSummary.

    Quotes outside brackets are the prompt's own. Put the whole expression in quotes if it has a
    string there, or a `>` that could be taken for writing to a file.
    """
    evaluation = expressions.evaluate(cursor, expression)
    with expressions.contained(cursor, expression):
        array = _as_numbers(evaluation.result)
    if array is None:
        view = _object_view(cursor, expression, evaluation, Options(**options))
    else:
        view = _array_view(cursor, expression, evaluation, array, Options(**options))
    data: dict[str, Any] = {"expression": expression, "type": type(evaluation.result).__name__}
    data |= {"printed": evaluation.printed} if evaluation.printed else {}
    references = evaluation.references.items()
    changed = [f"{n}: {now.note}" for n, each in references if (now := cursor.present(each.tensor))]
    data |= {"changed": " ".join(changed)} if changed else {}
    return View(data | view.data, view.parts, view.menu)


def _as_numbers(result: Any) -> Array | None:
    """A masked array has more to it than its numbers, so it is shown as an object."""
    if isinstance(result, np.ndarray | np.generic | int | float | complex):
        array = np.asarray(result)
        if digits.is_numeric(array.dtype) and not hasattr(result, "mask"):
            is_swapped = not array.dtype.isnative
            return array.astype(array.dtype.newbyteorder("=")) if is_swapped else array
    return None


def _array_view(
    cursor: Cursor, expression: str, evaluation: Evaluation, array: Array, options: Options
) -> View:
    summary = scans.summary_of(array, display.reporter(cursor, "summarising"))
    link = functools.partial(cursor.links.command, "eval", target=expression)
    subject = display.Subject(array, slices.select(array.shape), summary, link)
    kind = f"{array.dtype.name} {wording.index(array.shape)}"
    return display.show(cursor, subject, options, _heading(cursor, expression, evaluation, kind))


def _object_view(cursor: Cursor, expression: str, evaluation: Evaluation, options: Options) -> View:
    result, kind = evaluation.result, type(evaluation.result).__name__
    if any(value for name, value in vars(options).items() if name != "all"):
        raise UsageError(
            f"the result is of type {kind}, and only -a applies to that. "
            "np.array(...) makes an array of a list of numbers."
        )
    most = np.iinfo(np.intp).max if options.all else cursor.settings.print_threshold
    with expressions.contained(cursor, expression), np.printoptions(threshold=most):
        text, values = repr(result), _data(result, most, _DEEPEST_DATA)
    heading = Section("", _heading(cursor, expression, evaluation, kind))
    is_cut = len(text) > _LONGEST_TEXT and not options.all
    lines = (text[:_LONGEST_TEXT] + "..." if is_cut else text).splitlines()
    shown = Paragraph(lines[0], is_code=True) if len(lines) == 1 else Lines(lines)
    parts: list[ViewPart] = [heading, shown]
    menu = [Phrase("all", "", cursor.links.command("eval", "-a", target=expression))] * is_cut
    if is_cut:
        everything = Phrase(f"-a prints all {len(text):,} characters", "command", menu[0].command)
        parts.append(Paragraph([Phrase("Only the start is shown; ", "faint"), everything, "."]))
    return View({"values": values, "repr": text}, parts, menu)


def _data(value: Any, most: int, depth: int) -> Any:
    """What JSON has no form for, or is too large, is given as its `repr`."""
    if value is None or isinstance(value, str | int | float | complex):
        return value
    if (array := _as_numbers(value)) is not None and array.size <= most:
        return array
    if isinstance(value, list | tuple) and depth:
        return [_data(item, most, depth - 1) for item in value]
    if isinstance(value, dict) and depth:
        return {str(key): _data(item, most, depth - 1) for key, item in value.items()}
    return repr(value)


def _heading(cursor: Cursor, expression: str, evaluation: Evaluation, kind: str) -> list[ViewPart]:
    text: list[str | Phrase] = []
    for at, piece in enumerate(expression.split("`")):
        if at % 2:
            tensor, step, _ = evaluation.references[piece]
            link = cursor.links_in(step).tensor(tensor.name, "strong")
            text += ["`", link._replace(text=piece), "`"]
        else:
            text.append(Phrase(piece, "strong"))
    step_note = Phrase(f"step {cursor.index.number}", "faint")
    parts: list[ViewPart] = [Paragraph([*text, f"  {kind}  ", step_note])]
    for name, reference in evaluation.references.items():
        if (present := cursor.present(reference.tensor)) is not None:
            parts.append(Paragraph(Phrase(f"{name}: {present.note}", "warn")))
        elif cursor.values.is_rounded(reference.tensor):
            parts.append(Paragraph(Phrase(f"{name} {display.ROUNDED}", "warn")))
    return parts + ([Lines(evaluation.printed.splitlines())] if evaluation.printed else [])
