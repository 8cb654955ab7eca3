"""The elements of an array, under their indices. A line is formatted only when it is read."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tdbg.analysis import wording
from tdbg.analysis.arrays import digits, ranges
from tdbg.commands.values.parts import Grid
from tdbg.commands.views import Lazy, Phrase, Style
from tdbg.errors import UsageError
from tdbg.model.dtypes import Array
from tdbg.model.layout import Index
from tdbg.ui.layout import numerals
from tdbg.ui.layout.document import Laid, Spot, lay_out
from tdbg.ui.layout.indices import Matrix
from tdbg.ui.layout.numerals import Field
from tdbg.ui.text import Line, Page, spaces

_GAP = 2
_CUT_LINES = 12
_MOST_MEASURED = 4096  # Beyond so many elements, their width is foreseen from the summary.
_ROUND_COUNTS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 40, 50, 64)


class _Plan(NamedTuple):
    """Which elements go where. A strip is what one line shows: a row, or a part of a wrapped one.

    `columns` are those of a row's first strip. `strips` is None if all are shown.
    """

    field: Field
    columns: Sequence[int]
    strips_in_row: int = 1
    strips: Sequence[int] | None = None


@lay_out.register
def _grid(part: Grid, page: Page) -> Laid:
    sheet = _Sheet(part, page)
    focus = None if part.marked is None else sheet.spot(part.marked).line
    lines = Lazy(range(len(sheet)), sheet.line)
    return Laid(lines, focus, 0 if sheet.has_header else None, sheet.locate)


class _Planner:
    def __init__(self, grid: Grid, page: Page) -> None:
        self._grid, self._page = grid, page
        self.matrix = Matrix(grid.selection)
        self.dots = "…" if page.has_unicode else "..."
        self._values = np.atleast_1d(grid.values.squeeze())
        self._marked = None if grid.marked is None else divmod(grid.marked, self.matrix.columns)

    def elements(self, row: int, columns: Sequence[int]) -> Array:
        whole: Array = self._values[np.unravel_index(row, self._values.shape[:-1])]
        return whole[list(columns)]

    def plan(self) -> _Plan:
        grid = self._grid
        if grid.values.size > grid.most:
            return self._cut_matrix() if self.matrix.rows > 1 else self._cut_vector()
        if grid.values.size <= _MOST_MEASURED:
            field = numerals.measured(digits.texts(grid.values.ravel(), grid.precision))
        else:
            field = numerals.foreseen(grid.values.dtype, grid.summary, grid.precision)
        columns = range(self.matrix.columns)
        if self._fitting(titled := self._titled(field, columns), None) >= len(columns):
            return _Plan(titled, columns)
        return self._wrapped(field, len(columns) - 1)

    def _wrapped(self, field: Field, most: int) -> _Plan:
        step = abs(self.matrix.column_indices.step)
        for count in reversed(_ROUND_COUNTS):
            titled = field.at_least(len(f"+{(count - 1) * step}"))
            if count <= min(self._fitting(titled, 0), most):
                break
        return _Plan(titled, range(count), -(-self.matrix.columns // count))

    def _cut_vector(self) -> _Plan:
        """What is shown decides the width, and the width what is shown. So it narrows to fit."""
        most, size = self._grid.most, self.matrix.columns
        plan = self._wrapped(Field(1, 1), most // 2)
        while True:
            count = len(plan.columns)
            middle = None if self._marked is None else self._marked[1] // count
            strips = _kept(plan.strips_in_row, min(_CUT_LINES, most // count), middle)
            shown = [at for n in strips for at in range(n * count, min((n + 1) * count, size))]
            plan = self._wrapped(self._measured([0], shown), count)
            if len(plan.columns) == count:
                return plan._replace(strips=strips)

    def _cut_matrix(self) -> _Plan:
        matrix, most = self.matrix, self._grid.most
        row, column = self._marked or (None, None)
        count = max(min(matrix.columns, self._page.width // (1 + _GAP), most // 2), 1)
        while True:
            rows = _kept(matrix.rows, min(_CUT_LINES, most // count), row)
            columns = _kept(matrix.columns, count, column)
            field = self._titled(self._measured(rows, columns), columns)
            omissions = _with_omissions(columns, matrix.columns).count(None)
            fitting = self._fitting(field, None, omissions * (_GAP + len(self.dots)))
            if fitting >= count:
                return _Plan(field, columns, strips=rows)
            count = fitting

    def _measured(self, rows: Sequence[int], columns: Sequence[int]) -> Field:
        texts = (digits.texts(self.elements(row, columns), self._grid.precision) for row in rows)
        return numerals.measured(itertools.chain.from_iterable(texts))

    def _titled(self, field: Field, columns: Sequence[int]) -> Field:
        indices = self.matrix.column_indices
        return field.at_least(len(str(max(indices[columns[0]], indices[columns[-1]]))))

    def _fitting(self, field: Field, labelled_column: int | None, taken: int = 0) -> int:
        """One cell is left for the mark after the last element."""
        room = self._page.width - len(self.matrix.label(0, labelled_column)) - taken - 1
        return max(room // (field.width + _GAP), 1)


class _Sheet:
    def __init__(self, grid: Grid, page: Page) -> None:
        self._grid, self._page = grid, page
        self._planner = _Planner(grid, page)
        self._matrix, self._plan = self._planner.matrix, self._planner.plan()
        self._is_wrapped = self._plan.strips_in_row > 1
        self._count = self._matrix.rows * self._plan.strips_in_row
        self._slab = self._matrix.rows_in_slab * self._plan.strips_in_row  # then a blank line
        strips = self._plan.strips
        self._listed = None if strips is None else _with_omissions(strips, self._count)
        self.has_header = self._matrix.columns > 1

    def __len__(self) -> int:
        body = self._line_of(self._count - 1) + 1 if self._listed is None else len(self._listed)
        return self.has_header + body

    def line(self, number: int) -> Line:
        if (number := number - self.has_header) < 0:
            return self._header()
        if self._listed is not None:
            strip = self._listed[number]
            return self._omission(number) if strip is None else self._strip(strip)
        slab, within = divmod(number, self._slab + 1)
        return [] if within == self._slab else self._strip(slab * self._slab + within)

    def locate(self, index: Index) -> Spot:
        try:
            return self.spot(self._grid.selection.position_of(index))
        except ValueError:
            raise UsageError(
                f"{wording.index(index)} is cut away. Add -a to print all, or print a slice."
            ) from None

    def spot(self, position: int) -> Spot:
        """Raises ValueError for an element that is cut away."""
        row, column = divmod(position, self._matrix.columns)
        part = column // len(self._plan.columns) if self._is_wrapped else 0
        strip, field = row * self._plan.strips_in_row + part, self._plan.field
        number = self._line_of(strip) if self._listed is None else self._listed.index(strip)
        slots = self._slots(part)
        before = slots[: slots.index(column)]
        start = len(self._label(row, part)) + self._gap
        start += sum(_GAP + (len(self._planner.dots) if s is None else field.width) for s in before)
        (text,) = digits.texts(self._planner.elements(row, [column]), self._grid.precision)
        start += field.indent(text)
        return Spot(self.has_header + number, start, start + len(text))

    @property
    def _gap(self) -> int:
        """After the label, which a tensor with no dimension lacks."""
        return _GAP if self._grid.selection.axes else 0

    def _line_of(self, strip: int) -> int:
        return strip + strip // self._slab

    def _slots(self, part: int) -> list[int | None]:
        """The columns of a row's strip, with None where some are left out."""
        columns, size = self._plan.columns, self._matrix.columns
        if not self._is_wrapped:
            return _with_omissions(columns, size)
        return list(range(size)[part * len(columns) : (part + 1) * len(columns)])

    def _label(self, row: int, part: int) -> str:
        column = part * len(self._plan.columns) if self._is_wrapped else None
        return self._matrix.label(row, column) if self._grid.selection.axes else ""

    def _header(self) -> Line:
        """Over wrapped rows it gives what to add to the index at the start of a line."""
        indices, titles = self._matrix.column_indices, [" " * len(self._label(0, 0))]
        for column in self._slots(0):
            if column is None:
                titles.append(self._planner.dots)
            else:
                title = f"{column * indices.step:+}" if self._is_wrapped else str(indices[column])
                titles.append(self._plan.field.pad(title))
        return [Phrase((" " * _GAP).join(titles), "gutter")]

    def _omission(self, number: int) -> Line:
        assert self._listed is not None and self._plan.strips is not None
        strips, before = self._plan.strips, self._listed[number - 1] if number else None
        first = 0 if before is None else before + 1
        following = strips[bisect.bisect_left(strips, first) :]
        stop = following[0] if following else self._count
        count, noun = stop - first, "row"
        if self._is_wrapped:
            length = len(self._plan.columns)
            count, noun = min(stop * length, self._matrix.columns) - first * length, "element"
        return [Phrase(f"{self._planner.dots} {count:,} {noun}{'s' * (count != 1)}", "faint")]

    def _strip(self, strip: int) -> Line:
        row, part = divmod(strip, self._plan.strips_in_row)
        slots, grid, field = self._slots(part), self._grid, self._plan.field
        elements = self._planner.elements(row, [slot for slot in slots if slot is not None])
        texts = iter(digits.texts(elements, grid.precision))
        highlights = iter(ranges.within(elements, grid.highlighted).tolist())
        is_continued = part > 0 and self._matrix.rows > 1
        line, owed = [Phrase(self._label(row, part), "faint" if is_continued else "gutter")], 0
        for column in slots:
            if column is None:
                line += [spaces(owed + _GAP), Phrase(self._planner.dots, "faint")]
                owed = 0
                continue
            text, is_marked = next(texts), row * self._matrix.columns + column == grid.marked
            before, cell, after = self._cell(text, next(highlights), is_marked)
            indent = field.indent(text)
            line += [Phrase(before.rjust(owed + self._gap + indent)), cell, *after]
            owed = field.width - indent - len(text) - len(after)
        return line

    def _cell(self, text: str, is_highlighted: bool, is_marked: bool) -> tuple[str, Phrase, Line]:
        """The element with its marks, which show also where there are no styles."""
        style: Style = self._grid.tone if "N" in text or "I" in text else ""
        star = [Phrase("*")] if is_highlighted and not self._page.has_color else []
        cell = Phrase(text, "highlight" if is_highlighted or is_marked else style)
        return ">" * (is_marked and bool(self._gap)), cell, star


def _kept(size: int, count: int, middle: int | None) -> Sequence[int]:
    """`count` places of `size`: those around `middle`, or else both ends."""
    if size <= count:
        return range(size)
    if middle is None:
        return [*range(count - count // 2), *range(size - count // 2, size)]
    start = min(max(middle - count // 2, 0), size - count)
    return range(start, start + count)


def _with_omissions(kept: Sequence[int], size: int) -> list[int | None]:
    """With None for each run of places that is left out."""
    slots: list[int | None] = []
    for before, place in itertools.pairwise([-1, *kept, size]):
        slots += [place] if place == before + 1 else [None, place]
    return slots[:-1]
