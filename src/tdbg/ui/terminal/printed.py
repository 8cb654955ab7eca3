"""The last lines that a debugged program has printed, under the output."""

from __future__ import annotations

from tdbg.commands.views import Phrase
from tdbg.control.output import Output
from tdbg.ui.terminal import bars
from tdbg.ui.terminal.sheet import Bar
from tdbg.ui.text import Page, head

_LATEST = 16_384  # bytes


class Printed(Bar):
    def __init__(self, page: Page) -> None:
        super().__init__("printed")
        self._page, self._most, self._seen = page, 1, 0
        self._latest: list[str] = []

    def follow(self, output: Output) -> None:
        if (size := output.size) != self._seen:
            self._seen, self._latest = size, output.last_lines(_LATEST)
            self._redraw()

    def lay_out(self, page: Page, most: int) -> None:
        self._page, self._most = page, most
        self._redraw()

    def _redraw(self) -> None:
        page, shown = self._page, self._latest[-self._most :]
        title = bars.rule([Phrase("program", "faint")], [Phrase("all output", "", "output")], page)
        lines = [head(page.line(text[: page.width]), page.width) for text in shown]
        self.draw([title, *lines] if shown else [], self._most + 1)
