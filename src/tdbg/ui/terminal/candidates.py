"""What Tab offers, in columns above the prompt."""

from __future__ import annotations

from rich.cells import cell_len

from tdbg.commands.completion import Completions
from tdbg.commands.views import Lazy, Phrase
from tdbg.ui.terminal import bars
from tdbg.ui.terminal.sheet import Bar
from tdbg.ui.text import Line, Page, spaces, width

_GAP = 2
_SAMPLE = 500  # names that are measured
_NONE = Completions(0, "", [])


class Candidates(Bar):
    """A candidate's link has its position for a command."""

    def __init__(self, page: Page) -> None:
        super().__init__("candidates")
        self.offered = _NONE
        self.at: int | None = None
        self.columns = 1
        self._page, self._most, self._cells = page, 1, 1

    @property
    def is_open(self) -> bool:
        return bool(self.offered.candidates)

    @property
    def caption(self) -> str:
        count = len(self.offered.candidates)
        if self.at is None:
            return f"{count:,} candidate{'s' * (count != 1)}"
        return f"{self.at + 1:,} of {count:,}"

    def offer(self, completions: Completions) -> None:
        self.offered = completions
        self.forget_choice()
        self.lay_out(self._page, self._most)
        self.go(y=0)

    def forget_choice(self) -> None:
        self.at = None
        self.select(None)

    def close(self) -> None:
        if self.is_open:
            self.offer(_NONE)

    def lay_out(self, page: Page, most: int) -> None:
        self._page, self._most, names = page, most, self.offered.candidates
        self.columns, self._cells = _grid(names, page, most)
        self.draw(Lazy(range(0, len(names), self.columns), self._row), most)
        if self.at is not None:
            self.choose(self.at)

    def step(self, count: int) -> None:
        """The first step is to the first candidate, or backwards to the last."""
        total = len(self.offered.candidates)
        self.choose((-(count < 0) if self.at is None else self.at + count) % total)

    def choose(self, at: int) -> None:
        self.at = at
        links = self.links(at // self.columns)
        self.select(next((link for link in links if link.command == str(at)), None))

    def _row(self, first: int) -> Line:
        line: Line = []
        for at, name in enumerate(self.offered.candidates[first : first + self.columns], first):
            cell = bars.fit(self._page.line(Phrase(name, "", str(at))), self._cells)
            line += [*cell, spaces(self._cells - width(cell) + _GAP)]
        return line


def _grid(names: list[str], page: Page, rows: int) -> tuple[int, int]:
    """How many columns, and how wide. Where room is short, the longest few names are cut."""
    sample = names[:: len(names) // _SAMPLE + 1]
    widths = sorted(cell_len(page.visible(name)) for name in sample) or [1]
    columns = max((page.width + _GAP) // (widths[-1] + _GAP), 1)
    if columns * rows >= len(names):
        return columns, min(widths[-1], page.width)
    columns = max((page.width + _GAP) // (widths[len(widths) * 9 // 10] + _GAP), 1)
    return columns, (page.width + _GAP) // columns - _GAP
