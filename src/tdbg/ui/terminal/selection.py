"""Moves the keyboard's selection among the links of the bars at the top and of the output."""

from __future__ import annotations

from collections.abc import Iterable

from tdbg.ui.terminal.links import Link
from tdbg.ui.terminal.pane import Pane
from tdbg.ui.terminal.sheet import Sheet

_FARTHEST = 300  # lines to look through for a link: an output may have millions, and no link


class Selection:
    """The bars are given from the top down. At most one sheet has a selected link."""

    def __init__(self, bars: list[Sheet], menu: Sheet, pane: Pane) -> None:
        self._sheets, self._menu, self._pane = [*bars, pane], menu, pane
        self._column = 0  # to which Up and Down keep

    @property
    def link(self) -> Link | None:
        return next((sheet.selected for sheet in self._sheets if sheet.selected), None)

    def clear(self) -> None:
        for sheet in self._sheets:
            if sheet.selected is not None:
                sheet.select(None)

    def enter_output(self) -> None:
        pane = self._pane
        rows, focus = pane.in_sight, pane.lines.document.focus
        start = pane.found.line if pane.found else focus
        links = _first(pane, [*(row for row in rows if row == start), *rows])
        if link := pane.last_selected or next(iter(links), None):
            self._take(pane, link)
        else:
            self.enter_menu()

    def enter_menu(self) -> None:
        if links := _first(self._menu, self._menu.in_sight):
            self._take(self._menu, links[0])

    def move_along(self, step: int) -> None:
        """To the next link in reading order, or the one before."""
        sheet, link = self._current()
        links = sheet.links(link.line)
        if link in links and 0 <= (at := links.index(link) + step) < len(links):
            self._take(sheet, links[at])
        elif beyond := self._line_beyond(sheet, link.line, step):
            self._take(beyond[0], beyond[1][0 if step > 0 else -1])
        elif step > 0:
            self.enter_menu()

    def move_across(self, step: int) -> None:
        """To the nearest link of a line below, or above."""
        sheet, link = self._current()
        if beyond := self._line_beyond(sheet, link.line, step):
            self._take_nearest(*beyond)

    def stay_in_sight(self) -> None:
        """After the output has scrolled."""
        pane = self._pane
        if pane.selected is not None and pane.selected.line not in (rows := pane.in_sight):
            rows = [row for row in rows if not pane.lines.is_header(row)]
            if links := _first(pane, rows):
                self._take_nearest(pane, links)
            else:
                self.clear()

    def _current(self) -> tuple[Sheet, Link]:
        return next((sheet, sheet.selected) for sheet in self._sheets if sheet.selected)

    def _line_beyond(self, sheet: Sheet, number: int, step: int) -> tuple[Sheet, list[Link]] | None:
        if links := _first(sheet, _lines_beyond(sheet, number, step)):
            return sheet, links
        for other in self._sheets[self._sheets.index(sheet) :: step][1:]:
            if links := _first(other, other.in_sight[::step]):
                return other, links
        return None

    def _take(self, sheet: Sheet, link: Link) -> None:
        self.clear()
        sheet.select(link)
        self._column = link.start

    def _take_nearest(self, sheet: Sheet, links: list[Link]) -> None:
        column = self._column
        self._take(sheet, min(links, key=lambda link: link.distance(column)))
        self._column = column


def _lines_beyond(sheet: Sheet, number: int, step: int) -> range:
    if number < sheet.top and number in sheet.in_sight:  # the titles, over the line at the top
        return range(sheet.top + 1, len(sheet.lines) if step > 0 else 0)[:_FARTHEST]
    return range(number + step, len(sheet.lines) if step > 0 else -1, step)[:_FARTHEST]


def _first(sheet: Sheet, numbers: Iterable[int]) -> list[Link]:
    """The links of the first of these lines that has any."""
    return next(filter(None, map(sheet.links, numbers)), [])
