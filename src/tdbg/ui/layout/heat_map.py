"""A heat map with its indices and its legend, in colour, in shades or in ASCII."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np

from tdbg.analysis import wording
from tdbg.analysis.arrays.tiles import Tiles
from tdbg.commands.cells import counted
from tdbg.commands.values.parts import HeatMap
from tdbg.commands.views import Phrase
from tdbg.model.dtypes import Array
from tdbg.ui.layout.axes import ruler
from tdbg.ui.layout.document import Laid, lay_out
from tdbg.ui.layout.indices import Matrix
from tdbg.ui.text import Line, Page, spaces

# Both grow lighter with the value and need no telling of red from green. They stop short of black
# and white, which are the background's, and those of NaN and Inf.
_SIGNED = ("#1c4fd1", "#5b7fc4", "#8c8c8c", "#d1a24f", "#ffc21a")
_ONE_SIDED = ("#4b3591", "#33659b", "#21918c", "#4fc168", "#d9df26")
_COLOR_LEVELS = 17
_SHADES, _ASCII_SHADES = "·░▒▓█", ".,:-=+*#@"
_LETTERS = {"NaN": "N", "Inf": "I", "-Inf": "i"}
_WIDEST_CELL = 4
_FOLD = 32  # cells in a line of a vector


class _Scale:
    """From a value to its cell. Where there are both signs, 0 is in the middle."""

    def __init__(self, peaks: Array, page: Page) -> None:
        finite = peaks[np.isfinite(peaks)]
        self.is_empty = not finite.size
        finite = np.zeros(1) if self.is_empty else finite
        self.low, self.high = float(finite.min()), float(finite.max())
        self.is_signed = self.low < 0 < self.high
        if self.is_signed:
            self.high = max(-self.low, self.high)
            self.low = -self.high
        shades: Sequence[str] = _SHADES if page.has_unicode else _ASCII_SHADES
        if page.has_color and page.has_unicode:
            shades = "█" * _COLOR_LEVELS
        colors = _blend(_SIGNED if self.is_signed else _ONE_SIDED, len(shades))
        pairs = zip(shades, colors, strict=True)
        self.levels = [Phrase(shade, color=color * page.has_color) for shade, color in pairs]

    def cell(self, value: float) -> Phrase:
        if not math.isfinite(value):
            return Phrase(_LETTERS[wording.figure(value)], "highlight")
        # Halves, since the whole span can overflow.
        span = self.high / 2 - self.low / 2
        share = (value / 2 - self.low / 2) / span if span else 0.0
        return self.levels[min(int(share * len(self.levels)), len(self.levels) - 1)]


@lay_out.register
def _heat_map(part: HeatMap, page: Page) -> Laid:
    matrix = Matrix(part.selection)
    is_folded = matrix.rows == 1 and matrix.columns > _FOLD
    room = max(page.width - len(matrix.label(0, 0 if is_folded else None)) - 1, 1)
    tiles = part.tiles if is_folded else part.tiles.narrowed(room)
    scale = _Scale(tiles.peaks, page)
    # The legend comes first, since a map can be taller than the screen.
    lines = page.wrap(_legend(scale, tiles.peaks))
    if tiles.height * tiles.width > 1:
        sides = f"{counted(tiles.height, 'row')} by {counted(tiles.width, 'column')}"
        merged = counted(tiles.width, "element") if matrix.rows == 1 else sides
        note = f"A cell is {merged}, and shows their NaN, else their largest magnitude."
        lines += page.wrap(Phrase(note, "faint"))
    drawn = (_folded if is_folded else _rows)(tiles, matrix, scale, room)
    return Laid([*lines, [], *drawn], header=None if is_folded else len(lines) + 1)


def _rows(tiles: Tiles, matrix: Matrix, scale: _Scale, room: int) -> list[Line]:
    cell_width = min(room // tiles.peaks.shape[1], _WIDEST_CELL)
    titles = _column_titles(matrix, tiles.width, cell_width, room)
    lines = [[spaces(len(matrix.label(0)) + 1), titles]]
    for number, row in enumerate(tiles.peaks.tolist()):
        label = Phrase(f"{matrix.label(number * tiles.height)} ", "gutter")
        lines.append([label, *_joined(map(scale.cell, row), cell_width)])
    return lines


def _folded(tiles: Tiles, matrix: Matrix, scale: _Scale, room: int) -> list[Line]:
    """A long vector runs over several lines, as text does."""
    peaks, length = tiles.peaks[0].tolist(), min(_FOLD, room)
    return [
        [
            Phrase(f"{matrix.label(0, at * tiles.width)} ", "gutter"),
            *_joined(map(scale.cell, peaks[at : at + length]), min(room // length, _WIDEST_CELL)),
        ]
        for at in range(0, len(peaks), length)
    ]


def _column_titles(matrix: Matrix, tile_width: int, cell_width: int, room: int) -> Phrase:
    indices = matrix.column_indices[::tile_width] if matrix.columns > 1 else range(0)
    needed = len(str(max(indices, default=0))) + 2
    every = next(2**n for n in itertools.count() if 2**n * cell_width >= needed)
    titles = (
        (at * cell_width, str(indices[at]).rjust(cell_width))
        for at in range(0, len(indices), every)
    )
    return Phrase(ruler(titles, room), "gutter")


def _joined(cells: Iterable[Phrase], cell_width: int) -> Line:
    line = []
    for cell, run in itertools.groupby(cells):
        text = cell.text.rjust(cell_width) if cell.text.isalpha() else cell.text * cell_width
        line.append(cell._replace(text=text * len(list(run))))
    return line


def _legend(scale: _Scale, peaks: Array) -> list[str | Phrase]:
    legend: list[str | Phrase] = []
    low, high = wording.figure(scale.low), wording.figure(scale.high)
    if scale.low != scale.high:
        if low == high:
            low, high = repr(scale.low), repr(scale.high)
        ramp = _joined(scale.levels, max(_COLOR_LEVELS // len(scale.levels), 1))
        legend += [f"{low} ", *ramp, f" {high}    "]
        legend += [scale.cell(0.0), " 0    "] if scale.is_signed else []
    elif not scale.is_empty:
        legend += [scale.cell(scale.low), f" {low}    "]
    for value in np.unique(peaks[~np.isfinite(peaks)]).tolist():
        legend += [scale.cell(value), f" {wording.figure(value)}    "]
    return legend


def _blend(stops: Sequence[str], count: int) -> list[str]:
    channels = np.array([list(bytes.fromhex(stop[1:])) for stop in stops]).T
    places = np.linspace(0, len(stops) - 1, count)
    blended = np.array([np.interp(places, range(len(stops)), each) for each in channels]).T
    return [f"#{bytes(color).hex()}" for color in blended.round().astype(int).tolist()]
