"""`break` and `delete`."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict

from tdbg.commands import groups
from tdbg.commands.arguments import positive
from tdbg.commands.browsing import filters
from tdbg.commands.command import Argument, command
from tdbg.commands.cursor import Cursor
from tdbg.commands.live.cursor import LiveCursor, live
from tdbg.commands.live.running import check_filter
from tdbg.commands.live.screens import MENU
from tdbg.commands.suggest import hint
from tdbg.commands.views import Paragraph, Phrase, Table, Text, View, ViewPart
from tdbg.control.orders import Breakpoint
from tdbg.errors import UsageError

_LINE = re.compile(r"(?:(.+\.py|<.+>):)?(\d{1,9})")


def _places(cursor: Cursor, before: Sequence[str], word: str) -> Iterable[str]:
    index = live(cursor).expected or cursor.index
    files = [f"{cursor.excerpts.path(file)}:" for file in sorted(index.user_files)]
    return [*files, *index.scopes, *index.nodes_by_name]


def _numbers(cursor: Cursor, before: Sequence[str], word: str) -> Iterable[str]:
    return map(str, live(cursor).breakpoints)


@command(
    "break",
    "b",
    group=groups.LIVE,
    arguments=[
        Argument(
            "-f",
            "--tensor_filter",
            value="FILTER",
            complete=filters.complete,
            help="pause only after a tensor that passes this filter or expression",
        ),
        Argument(
            "place",
            value="NODE|SCOPE|FILE:LINE",
            count="optional",
            complete=_places,
            help="where to pause (default: anywhere, with -f)",
        ),
    ],
    examples=[
        ("break standardize/div_1", "after that op"),
        ("break head", "before the first op of each call of that module"),
        ("break demo_model.py:19", "before the first op of that line"),
        ("break standardize -f 'zero > 0'", "after an op in that module which gives a 0"),
        ("break", "list them"),
    ],
)
def set_break(cursor: Cursor, tensor_filter: str | None, place: str | None) -> View:
    """Set a breakpoint, or with no argument list them.

    A program pauses only at ops, so a line that runs none is never reached.
    """
    steered = live(cursor)
    if place is None and tensor_filter is None:
        return _listed(steered)
    check_filter(steered, tensor_filter)
    number = steered.last_number + 1
    line = _LINE.fullmatch(place or "")
    if line is None or (not line[1] and _is_scope(steered, line[2])):
        point = Breakpoint(number, place or "", None, tensor_filter)
    else:
        point = Breakpoint(
            number, _file(steered, line[1], int(line[2])), int(line[2]), tensor_filter
        )
    steered.breakpoints[number], steered.last_number = point, number
    return _listed(steered, point, _doubt(steered, point))


@command(
    "delete",
    "d",
    group=groups.LIVE,
    arguments=[
        Argument(
            "number",
            value="N",
            parse=positive,
            count="optional",
            complete=_numbers,
            help="its number (default: all)",
        )
    ],
    examples=[("delete 1", "")],
)
def delete(cursor: Cursor, number: int | None) -> View:
    """Delete a breakpoint."""
    steered = live(cursor)
    if number is None:
        steered.breakpoints.clear()
    elif steered.breakpoints.pop(number, None) is None:
        raise UsageError(f"there is no breakpoint {number}. `break` lists them.")
    return _listed(steered)


def _is_scope(cursor: LiveCursor, name: str) -> bool:
    """A `Sequential` calls its modules by numbers, which come before line numbers."""
    index = cursor.expected or cursor.index
    weights = (own for block in index.step.blocks for own in block.named)
    return name in index.scopes or any(own.startswith(f"{name}.") for own in weights)


def _file(cursor: LiveCursor, name: str | None, line: int) -> str:
    """A file that no op has run in yet is taken on trust, if there is one of that name."""
    frame = cursor.paused().frame
    if name is None and frame is None:
        raise UsageError("name the file too, as in `break train.py:31`.")
    name = name or (frame.file if frame else "")
    try:
        file = cursor.source(name)
    except UsageError:
        if any(path.endswith(os.sep + name) for path in cursor.part.sources):
            raise  # It is ambiguous.
        path = os.path.join(cursor.job.manifest["cwd"], name)
        return os.path.normpath(path) if not cursor.is_confined and os.path.isfile(path) else name
    if file.lines and not 0 < line <= len(file.lines):
        raise UsageError(f"there is no line {line}: {file.path} has {len(file.lines):,}.")
    return file.path


def _doubt(cursor: LiveCursor, point: Breakpoint) -> str:
    """It may yet be reached, on a branch that the program has not taken so far."""
    index = cursor.expected
    if point.line is not None and point.place not in cursor.part.sources:
        return f"No op has run in {point.place} so far."
    if index is None or not point.place:
        return ""
    if point.line is not None:
        place, sites = (point.place, point.line), {node.site for node in index.nodes}
        has_ops = any(frame[:2] == place for site in sites for frame in site.stack)
        return "" if has_ops else f"That line ran no op in step {index.number}."
    known = [*index.scopes, *index.nodes_by_name]
    if point.place in known or point.place in index.step.tensors:
        return ""
    return f"Step {index.number} had no node or module {point.place}.{hint(point.place, known)}"


def _listed(cursor: LiveCursor, new: Breakpoint | None = None, doubt: str = "") -> View:
    rows: list[list[Text]] = [["", "where", "only if", ""]]
    for point in cursor.breakpoints.values():
        place = point.place or "anywhere"
        if point.line is not None:
            place = f"{cursor.excerpts.path(point.place)}:{point.line}"
        number = Phrase(str(point.number), "good" if point is new else "")
        rows.append(
            [number, place, point.condition or "", Phrase("delete", "", f"delete {point.number}")]
        )
    parts: list[ViewPart] = [
        Table(rows, has_header=True) if rows[1:] else Paragraph("There are no breakpoints.")
    ]
    data = {
        "breakpoints": [*map(asdict, cursor.breakpoints.values())],
        "notes": [doubt] * bool(doubt),
    }
    return View(data, parts + [Paragraph(Phrase(doubt, "warn"))] * bool(doubt), MENU)
