"""Tables that keep every cell whole, and their columns in line, on a narrow terminal."""

from __future__ import annotations

from collections.abc import Iterator

from rich.cells import cell_len
from rich.text import Text

from tdbg.commands.views import Table
from tdbg.ui.text import Page

_GAP = 2
_NARROWEST = 16  # to which the widest column is squeezed


def lines(table: Table, page: Page) -> Iterator[Text]:
    """A row of one cell is an aside. A column with nothing under its header is left out."""
    rows = [[page.visible(cell) for cell in row] for row in table.rows]
    body = [row for row in rows[table.has_header :] if len(row) > 1]
    used = [at for at, column in enumerate(zip(*body, strict=False)) if any(column)]
    widths = [max(cell_len(row[at]) for row in rows if len(row) > 1) for at in used]
    starts = _starts(widths, page.width)
    for number, row in enumerate(rows):
        style = "dim" if len(row) < 2 or (table.has_header and not number) else ""
        texts = _row([row[at] for at in used], starts) if len(row) > 1 else row
        yield from (Text(text, style) for text in texts)


def _starts(widths: list[int], room: int) -> list[int]:
    """Squeezes the widest column if that is enough. Otherwise later columns go on a second line."""
    excess = sum(widths) + _GAP * (len(widths) - 1) - room
    if excess > 0 and max(widths[:-1], default=0) - excess >= _NARROWEST:
        widths[widths.index(max(widths[:-1]))] -= excess
    starts, position = [], 0
    for width in widths:
        if position and position + width > room:
            position = min(widths[0], _NARROWEST // 2) + 2 * _GAP
        starts.append(position)
        position += width + _GAP
    return starts


def _row(cells: list[str], starts: list[int]) -> Iterator[str]:
    """What follows a cell that overruns its column goes on the next line."""
    line = ""
    for cell, start in zip(cells, starts, strict=True):
        if cell and line and cell_len(line) + _GAP > start:
            yield line
            line = ""
        if cell:
            line += " " * (start - cell_len(line)) + cell
    yield line
