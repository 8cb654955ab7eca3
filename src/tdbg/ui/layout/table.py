"""Tables that keep every cell whole, and their columns in line, on a narrow terminal."""

from __future__ import annotations

from collections.abc import Iterator

from tdbg.commands.views import Phrase, Table
from tdbg.ui.layout.document import Laid, lay_out
from tdbg.ui.text import Line, Page, plain, spaces, width

_GAP = 2
_NARROWEST = 16  # to which the widest column is squeezed


@lay_out.register
def _table(table: Table, page: Page) -> Laid:
    """A column with nothing under its header is left out."""
    rows = [[page.line(cell) for cell in row] for row in table.rows]
    body = [row for row in rows[table.has_header :] if len(row) > 1]
    used = [at for at, cells in enumerate(zip(*body, strict=False)) if any(map(plain, cells))]
    asides = {number for number, row in enumerate(rows) if len(row) < 2}
    grid = [[row[at] for at in used] for row in rows if len(row) > 1]
    if table.has_header and grid and page.is_screen:
        _title_overflow(grid, page.width)
    starts, cells, lines = _starts(grid, page.width), iter(grid), []
    for number, row in enumerate(rows):
        is_faint = number in asides or (table.has_header and not number)
        for line in row if number in asides else _row(next(cells), starts):
            lines.append([phrase._replace(style="faint") for phrase in line] if is_faint else line)
    return Laid(lines)


def _title_overflow(grid: list[list[Line]], room: int) -> None:
    """A cell on a second line would stand under another's title, so its own goes before it."""
    starts, (header, *body) = _starts(grid, room), grid
    fitting = next((at for at in range(1, len(starts)) if starts[at] <= starts[at - 1]), None)
    for at in range(fitting or len(starts), len(starts)):
        title, header[at] = plain(header[at]), []
        for row in body:
            if title and plain(row[at]):
                row[at] = [Phrase(f"{title}: ", "faint"), *row[at]]


def _starts(grid: list[list[Line]], room: int) -> list[int]:
    """Squeezes the widest column if that is enough. Otherwise later columns go on a second line."""
    widths = [max(map(width, column)) for column in zip(*grid, strict=True)]
    excess = sum(widths) + _GAP * (len(widths) - 1) - room
    if excess > 0 and max(widths[:-1], default=0) - excess >= _NARROWEST:
        widths[widths.index(max(widths[:-1]))] -= excess
    starts, position = [], 0
    for cells in widths:
        if position and position + cells > room:
            position = _GAP + (widths[0] if widths[0] < _NARROWEST else 0)
        starts.append(position)
        position += cells + _GAP
    return starts


def _row(cells: list[Line], starts: list[int]) -> Iterator[Line]:
    """What follows a cell that overruns its column goes on the next line."""
    line: Line = []
    for cell, start in zip(cells, starts, strict=True):
        if not plain(cell):
            continue
        if line and width(line) + _GAP > start:
            yield line
            line = []
        line += [spaces(start - width(line)), *cell]
    yield line
