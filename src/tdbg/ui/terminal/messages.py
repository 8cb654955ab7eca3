"""Errors, notices and stray prints, between the output and the prompt."""

from __future__ import annotations

import collections

from tdbg.commands.views import Phrase, Style, Text
from tdbg.ui.terminal import bars
from tdbg.ui.terminal.sheet import Bar
from tdbg.ui.text import Page, head

_MOST = 4  # of each kind


class Messages(Bar):
    def __init__(self, page: Page) -> None:
        super().__init__("messages")
        self._page, self._most = page, 1
        self._said: collections.deque[tuple[Text, str, Style]] = collections.deque(maxlen=_MOST)
        self._printed: collections.deque[str] = collections.deque(maxlen=_MOST)

    @property
    def overflows(self) -> bool:
        return len(self.lines) > self._most

    def error(self, text: str) -> None:
        self._say(text, "✗", "bad")

    def warn(self, text: str) -> None:
        self._say(text, "!", "warn")

    def notice(self, text: Text) -> None:
        self._say(text, "•", "good")

    def printed(self, lines: list[str]) -> None:
        self._printed += lines
        self._redraw()

    def clear(self) -> None:
        self._said.clear()
        self._printed.clear()
        self._redraw()

    def lay_out(self, page: Page, most: int) -> None:
        self._page, self._most = page, most
        self._redraw()

    def _say(self, text: Text, sign: str, style: Style) -> None:
        self._said.append((text, sign, style))
        self._redraw()

    def _redraw(self) -> None:
        page, sign = self._page, Phrase("printed: ", "faint")
        lines = [head(page.line([sign, text[: page.width]]), page.width) for text in self._printed]
        lines += [line for said in self._said for line in bars.message(*said, page)]
        self.draw(lines, self._most)
        self.go(y=0)
