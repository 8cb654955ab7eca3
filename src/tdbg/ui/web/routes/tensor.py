"""A tensor's values, in parts that are small whatever its size."""

from __future__ import annotations

import math
import re
import time
import weakref
from dataclasses import dataclass
from typing import Any

from tdbg.analysis import wording
from tdbg.analysis.arrays import digits, matrices, surveys
from tdbg.analysis.arrays.surveys import Readable, Survey
from tdbg.analysis.elements import unravel
from tdbg.commands import cells
from tdbg.commands.cursor import Cursor
from tdbg.commands.values import npy, tabs
from tdbg.errors import UsageError, ValueUnavailable
from tdbg.ui.web.desk import Desk
from tdbg.ui.web.routes import Binary, Query, route

_TILE = 32  # rows and columns, as in tiles.js
_MAP_TILES = 96, 96
_BINS = 30
_TURN_SECONDS = 0.025  # of a survey, after which the tiles that wait are served
_MOST_OPEN = 3


@dataclass
class _Open:
    tab: tabs.Tab
    survey: Survey | None = None

    @property
    def values(self) -> Readable:
        if self.tab.values is None:
            raise ValueUnavailable(self.tab.why_no_values)
        return self.tab.values

    def surveyed(self) -> Survey:
        values, summary = self.values, self.tab.rows[-1].summary
        if summary is None or not summary.count:
            raise UsageError("there are no elements.")
        self.survey = self.survey or Survey(values, summary, _MAP_TILES, _BINS)
        return self.survey


_open: weakref.WeakKeyDictionary[Desk, dict[tuple[Any, ...], _Open]] = weakref.WeakKeyDictionary()


@route("tensor/tab")
def tab(cursor: Cursor, query: Query) -> dict[str, Any]:
    shown = _opened(cursor, query).tab
    return {
        "rows": [_row(row) for row in shown.rows],
        "has_values": shown.values is not None,
        "why_no_values": shown.why_no_values,
        "warnings": shown.warnings,
        "remarks": shown.remarks,
        "largest": shown.largest,
    }


@route("tensor/layout")
def layout(cursor: Cursor, query: Query) -> dict[str, Any]:
    shape = _opened(cursor, query).values.shape
    matrix, problems = matrices.of_boxes(shape, boxes := _boxes(query))
    if any(boxes[len(shape) :]):
        raise UsageError(
            f"the slice has {len(boxes)} boxes, but the shape is {wording.index(shape)}."
        )
    axes = [
        {"start": axis.start, "step": axis.step if len(axis) > 1 else 1, "length": len(axis)}
        for axis in matrix.selection.axes
    ]
    size = {"rows": matrix.rows, "columns": matrix.columns}
    return {"shape": shape, "axes": axes, "problems": problems} | size


@route("tensor/tile")
def tile(cursor: Cursor, query: Query) -> dict[str, Any]:
    opened = _opened(cursor, query)
    matrix, _ = matrices.of_boxes(opened.values.shape, _boxes(query))
    top = _TILE * _below(query, "row", -(-matrix.rows // _TILE))
    left = _TILE * _below(query, "column", -(-matrix.columns // _TILE))
    positions = matrix.positions(range(top, top + _TILE), range(left, left + _TILE))
    values = opened.values.at(positions)
    operands = [digits.texts(operand.at(positions)) for operand in opened.tab.operands]
    return {"values": values, "texts": digits.texts(values), "operands": operands}


@route("tensor/survey")
def survey(cursor: Cursor, query: Query) -> dict[str, Any]:
    """The map and the histogram. Until it is done, each request does a little more of them."""
    found, deadline = _opened(cursor, query).surveyed(), time.monotonic() + _TURN_SECONDS
    while found.done < found.size:
        if time.monotonic() > deadline:
            return {"done": found.done / found.size}
        found.advance()
    tiler = found.tiler
    return {
        "done": 1,
        "map": tiler.tiles()._asdict() | {"rows": tiler.rows, "columns": tiler.columns},
        "bins": [
            {"low": digits.decimal_text(low), "high": digits.decimal_text(high), "count": count}
            for low, high, count in found.binner.bins()
        ],
    }


@route("tensor/peak")
def peak(cursor: Cursor, query: Query) -> dict[str, Any]:
    """The element that a tile of the map stands for."""
    opened = _opened(cursor, query)
    found = opened.surveyed()
    rows, columns = found.tiler.tiles().peaks.shape
    position = found.peak(_below(query, "row", rows), _below(query, "column", columns))
    return {"index": unravel(position, opened.values.shape)}


@route("tensor/bad")
def bad(cursor: Cursor, query: Query) -> dict[str, Any]:
    """The nearest NaN or Inf from the position `from`."""
    values = _opened(cursor, query).values
    start = _below(query, "from", math.prod(values.shape)) if query.text("from", "") else None
    position = surveys.next_bad(values, start, backwards=query.flag("backwards"))
    return {"index": None if position is None else unravel(position, values.shape)}


@route("tensor/check")
def check(cursor: Cursor, query: Query) -> dict[str, Any]:
    """Reads all of it. Once a download has begun, it is too late to tell of damage."""
    return {"elements": sum(span.size for span in surveys.spans(_opened(cursor, query).values))}


@route("tensor/npy")
def download(cursor: Cursor, query: Query) -> Binary:
    opened = _opened(cursor, query)
    values, rows = opened.values, opened.tab.rows
    steps = "-minus-".join(f"step{row.step}" for row in rows[:2])
    name = re.sub(r"[^\w.-]+", "_", query.text("name"))[-150:].lstrip(".")
    content = npy.encoded(values.shape, values.dtype, surveys.spans(values))
    return Binary(content, f"{name}-{steps}.npy")


def _row(row: tabs.Row) -> dict[str, Any]:
    summary = cells.known_data(row.summary, row.health)
    return {"label": row.label, "step": row.step, "dtype": row.dtype, "summary": summary}


def _opened(cursor: Cursor, query: Query) -> _Open:
    """The last few stay open, as a replay or a comparison is too slow to repeat for each tile."""
    tensor = cursor.tensor(query.text("name"))
    which = query.choice("tab", ("current", "previous", "compare"))
    against = None if which == "current" else query.integer("against", None)
    tolerance = query.number("tolerance", 0.0) if which == "compare" else 0.0
    if not 0 <= tolerance <= 100:
        raise UsageError(f"the tolerance is a percentage from 0 to 100, not {tolerance:g}.")
    known = _open.setdefault(query.desk, {})
    key = query.desk.version, tensor, which, against, tolerance
    if (opened := known.pop(key, None)) is None:
        recent = list(known)[1 - _MOST_OPEN :]
        for other in list(known):
            # A difference takes as much memory as its tensor, so only one is held.
            if other not in recent or other[0] != key[0] or other[2] == which == "compare":
                del known[other]
        if which == "compare":
            opened = _Open(tabs.compared(cursor, tensor, against, tolerance))
        elif which == "previous":
            opened = _Open(tabs.previous(cursor, tensor, against))
        else:
            opened = _Open(tabs.current(cursor, tensor))
    known[key] = opened
    return opened


def _boxes(query: Query) -> list[str]:
    return query.text("slice", "").split(",")


def _below(query: Query, name: str, stop: int) -> int:
    if not 0 <= (number := query.integer(name)) < stop:
        raise UsageError(f"{name} must be at least 0 and below {stop}, not {number}.")
    return number
