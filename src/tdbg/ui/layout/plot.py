"""A value over the steps of a run, as a line of braille dots or of asterisks."""

from __future__ import annotations

import math
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from tdbg.analysis.arrays.digits import decimal_text
from tdbg.analysis.arrays.histograms import round_step
from tdbg.commands.values.parts import Plot
from tdbg.commands.views import Phrase
from tdbg.model.dtypes import Array
from tdbg.ui.layout import numerals
from tdbg.ui.layout.axes import ruler
from tdbg.ui.layout.document import Laid, lay_out
from tdbg.ui.text import Line, Page, spaces

_ROWS = 10  # between the lowest tick and the highest, at most
_MOST_TICKS = 4
_WIDEST = 140
_FAULT = "!"
_MOST_FAULT_LINES = 3  # More would bury the curve, so they are marked on the axis only.
_BRAILLE = 0x2800
_BRAILLE_BITS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])


class _Pen(NamedTuple):
    """The dots in a cell, and the characters of the axes."""

    across: int
    down: int
    side: str
    side_tick: str
    corner: str
    base: str
    base_tick: str


_UNICODE = _Pen(2, 4, "│", "┤", "└", "─", "┬")
_ASCII = _Pen(1, 1, "|", "+", "+", "-", "+")


class _Axis(NamedTuple):
    """The label of each row from the top, and each value's row. That is NaN if it has none."""

    labels: list[str]
    rows: Array


@lay_out.register
def _plot(part: Plot, page: Page) -> Laid:
    pen = _UNICODE if page.has_unicode else _ASCII
    axis = _value_axis(np.array(part.values, float), part.is_log)
    field = numerals.measured(filter(None, axis.labels))
    columns = max(min(page.width, _WIDEST) - field.width - 3, 2)
    first, span = part.steps[0], max(part.steps[-1] - part.steps[0], 1)

    def dots_across(steps: Array) -> Array:
        return np.asarray(np.rint((steps - first) / span * (columns * pen.across - 1)), int)

    def cell_of(step: int) -> int:
        return int(dots_across(np.array(step))) // pen.across

    dots = np.zeros((len(axis.labels) * pen.down, columns * pen.across), bool)
    is_joined = (np.diff(part.steps) == 1) | part.joins_gaps
    _draw(dots, dots_across(np.array(part.steps)), (axis.rows + 0.5) * pen.down - 0.5, is_joined)
    faults = set((dots_across(np.array(part.nonfinite_steps)) // pen.across).tolist())
    mark = Phrase(_FAULT, part.tone)
    lines = [
        [
            Phrase(f"{field.pad(label)} {pen.side_tick if label else pen.side}", "gutter"),
            *_marked(row, faults if len(faults) <= _MOST_FAULT_LINES else set(), mark),
        ]
        for label, row in zip(axis.labels, _characters(dots, pen), strict=True)
    ]
    ticks = {cell_of(step): str(step) for step in _step_ticks(first, part.steps[-1], columns)}
    base = [Phrase(pen.base_tick if at in ticks else pen.base, "gutter") for at in range(columns)]
    base = [mark if at in faults else piece for at, piece in enumerate(base)]
    margin = field.width + 1
    lines.append([spaces(margin), Phrase(pen.corner, "gutter"), *base])
    return Laid([*lines, _step_labels(ticks, margin, columns, part.unit)])


def _value_axis(values: Array, is_log: bool) -> _Axis:
    """Ticks are round numbers, and each lies in the middle of a row."""
    with np.errstate(all="ignore"):
        heights = np.log10(values) if is_log else values
    heights = np.where(np.isfinite(heights), heights, np.nan)
    if np.isnan(heights).all():
        return _Axis([""], heights)
    low, high = (Decimal(repr(float(x))) for x in (np.nanmin(heights), np.nanmax(heights)))
    if low == high:
        value = Decimal(f"{values[np.nanargmin(heights)]:.6g}")
        return _Axis(["", decimal_text(value), ""], heights * 0 + 1)
    step = round_step(high - low, _MOST_TICKS)
    if is_log and high - low > 1:
        step = Decimal(math.ceil((high - low) / _MOST_TICKS))
    ticks = [step * n for n in range(math.ceil(high / step), math.floor(low / step) - 1, -1)]
    rows_apart = _ROWS // (len(ticks) - 1)
    labels = [""] * ((len(ticks) - 1) * rows_apart + 1)
    labels[::rows_apart] = [decimal_text(_power(t, step) if is_log else t) for t in ticks]
    unit = max(float(step), math.ulp(0))
    return _Axis(labels, (float(ticks[0] / step) - heights / unit) * rows_apart)


def _power(exponent: Decimal, step: Decimal) -> Decimal:
    """With enough digits to tell it from its neighbours."""
    return Decimal(f"{10**exponent:.{max(-step.adjusted(), 1)}e}")


def _draw(dots: Array, across: Array, down: Array, is_joined: Array) -> None:
    """Each column of dots spans all that the line passes in it, so that no spike is lost."""
    top, bottom = np.full(dots.shape[1], np.inf), np.full(dots.shape[1], -np.inf)
    np.fmin.at(top, across, down)
    np.fmax.at(bottom, across, down)
    for at in np.flatnonzero((np.diff(across) > 0) & is_joined):
        columns = np.arange(across[at], across[at + 1] + 1)
        for side in (-0.5, 0.5):
            passed = np.interp(columns + side, across[at : at + 2], down[at : at + 2])
            top[columns] = np.fmin(top[columns], passed)
            bottom[columns] = np.fmax(bottom[columns], passed)
    for column in np.flatnonzero(top <= bottom):
        # A dot that the line only grazes is left to the next column, which keeps the line thin.
        trim = min((bottom[column] - top[column]) / 2, 0.45)
        ends = np.rint([top[column] + trim, bottom[column] - trim]).clip(0, len(dots) - 1)
        dots[int(ends[0]) : int(ends[1]) + 1, column] = True


def _characters(dots: Array, pen: _Pen) -> list[str]:
    if pen is _ASCII:
        return ["".join(" *"[is_set] for is_set in row) for row in dots.tolist()]
    cells = dots.reshape(-1, pen.down, dots.shape[1] // pen.across, pen.across)
    codes = (cells * _BRAILLE_BITS[:, None, :]).sum(axis=(1, 3)).tolist()
    return ["".join(chr(_BRAILLE + code) if code else " " for code in row) for row in codes]


def _marked(row: str, faults: set[int], mark: Phrase) -> Line:
    return [
        mark if at in faults and character == " " else Phrase(character, "number")
        for at, character in enumerate(row)
    ]


def _step_ticks(first: int, last: int, columns: int) -> range:
    most = max(columns // (len(str(last)) + 5), 1)
    every = max(int(round_step(Decimal(max(last - first, 1)), most)), 1)
    return range(-(-first // every) * every, last + 1, every)


def _step_labels(ticks: dict[int, str], margin: int, columns: int, unit: str) -> Line:
    width = margin + 1 + columns + 1
    centred = [(margin + 1 + at - len(label) // 2, label) for at, label in ticks.items()]
    labels = [(min(cell, width - len(label)), label) for cell, label in centred]
    title = [(0, unit)] if not labels or labels[0][0] > len(unit) else []
    return [Phrase(ruler(title + labels, width), "gutter")]
