"""Where the links of a line are."""

from __future__ import annotations

from typing import NamedTuple

from rich.cells import cell_len

from tdbg.ui.text import Line


class Link(NamedTuple):
    """Characters `start` to `stop` of a line."""

    line: int
    start: int
    stop: int
    command: str

    def distance(self, column: int) -> int:
        return max(self.start - column, column - self.stop + 1, 0)


def links_in(line: Line, number: int) -> list[Link]:
    """Neighbouring phrases with the same command are one link."""
    links: list[Link] = []
    start = 0
    for phrase in line:
        stop = start + len(phrase.text)
        if links and (links[-1].stop, links[-1].command) == (start, phrase.command):
            links[-1] = links[-1]._replace(stop=stop)
        elif phrase.command and phrase.text:
            links.append(Link(number, start, stop, phrase.command))
        start = stop
    return links


def link_at(line: Line, number: int, cell: int) -> Link | None:
    start = 0
    for phrase in line:
        if 0 <= cell < (cells := cell_len(phrase.text)):
            return next((x for x in links_in(line, number) if not x.distance(start)), None)
        start, cell = start + len(phrase.text), cell - cells
    return None
