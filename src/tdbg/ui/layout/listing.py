"""Long tables, a line a row, which give up their lesser columns on a narrow screen."""

from __future__ import annotations

from collections.abc import Sequence

from tdbg.commands.views import Column, Lazy, Listing, Text
from tdbg.ui.layout.document import Laid, lay_out
from tdbg.ui.text import Line, Page, head, spaces, tail, width

_GAP = 2
_SHORTEST, _KEPT_AT_START = 12, 4


@lay_out.register
def _listing(part: Listing, page: Page) -> Laid:
    titles = [page.line(column.title) for column in part.columns]
    widths = _widths(part.columns, [width(title) for title in titles], page)

    def row(cells: Sequence[Text]) -> Line:
        line: Line = []
        for at, room in widths.items():
            column, cell = part.columns[at], page.line(cells[at])
            if column.narrowest is not None and page.is_screen and width(cell) > room:
                cell = _shortened(cell, room, page)
            padding = spaces(room - width(cell))
            line += [padding, *cell] if column.is_number else [*cell, padding]
            line.append(spaces(_GAP))
        return line[:-1]

    header = row([[phrase._replace(style="strong") for phrase in title] for title in titles])
    lines = Lazy(range(-1, len(part.rows)), lambda at: header if at < 0 else row(part.rows[at]))
    return Laid(lines, None if part.focus is None else part.focus + 1, header=0)


def _widths(columns: list[Column], titles: list[int], page: Page) -> dict[int, int]:
    """The width of each column that is shown, by its position."""
    widths = {at: max(column.width, titles[at]) for at, column in enumerate(columns)}
    if not page.is_screen:
        return widths
    least = {at: min(columns[at].narrowest or full, full) for at, full in widths.items()}
    # A name that is cut costs more than a lesser column, so it first gets half of what it lacks.
    wanted = {at: (least[at] + min(widths[at], page.width * 2 // 3)) // 2 for at in widths}
    wanted = {at: max(wanted[at], least[at]) for at in widths}
    shown = {at: wanted[at] for at in widths if not columns[at].rank}
    for rank in sorted({column.rank for column in columns} - {0}):
        more = shown | {at: wanted[at] for at in widths if columns[at].rank == rank}
        shown = more if _total(more) <= page.width else shown
    for at in shown:
        spare = page.width - _total(shown)
        shown[at] = max(min(shown[at] + spare, widths[at]), least[at], titles[at])
    return dict(sorted(shown.items()))


def _total(widths: dict[int, int]) -> int:
    return sum(widths.values()) + _GAP * (len(widths) - 1)


def _shortened(cell: Line, room: int, page: Page) -> Line:
    """Cuts its longest phrase near the start, since layers' names differ at their end."""
    at = max(range(len(cell)), key=lambda at: len(cell[at].text))
    before, name, after = cell[:at], cell[at : at + 1], cell[at + 1 :]
    if (left := room - width(before) - width(after)) < _SHORTEST:
        before, name, after, left = [], cell, [], room
    dots = cell[at]._replace(text=page.visible("…"))
    start = head(name, min(_KEPT_AT_START, (left - 1) // 3))
    return [*before, *start, dots, *tail(name, left - 1 - width(start)), *after]
