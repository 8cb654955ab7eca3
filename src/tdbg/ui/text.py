"""Text that is safe for a terminal, measured in its cells."""

from __future__ import annotations

import re
from typing import NamedTuple

from rich.cells import cell_len

from tdbg.commands.views import Phrase, Text, phrases

Line = list[Phrase]

# The terminal's own colours, which its theme has made readable on its background.
STYLES = {
    "": "",
    "bad": "bold red",
    "good": "bold green",
    "warn": "bold yellow",
    "strong": "bold",
    "faint": "dim",
    "gutter": "blue",
    "command": "cyan",
    "highlight": "bold reverse",
    "keyword": "magenta",
    "string": "green",
    "number": "cyan",
    "comment": "dim",
}
_ASCII_GUIDES = str.maketrans("│├└─…", "||`-~")
_WIDEST_PROSE = 120
_LONGEST_INDEX = 32


class Page(NamedTuple):
    """The room for a line, and the encoding that it will be written in.

    Only a screen has an edge. Elsewhere the width guides prose, and nothing is left out to fit.
    """

    width: int
    encoding: str = "utf-8"
    is_screen: bool = True
    has_color: bool = True

    @property
    def has_unicode(self) -> bool:
        return self.encoding.lower().startswith("utf")

    def narrower(self, cells: int) -> Page:
        return self._replace(width=self.width - cells)

    def visible(self, text: str) -> str:
        """Escape codes in a name or a line of source must not reach the terminal."""
        if not text.isprintable():
            shown = (c if c.isprintable() else "    " if c == "\t" else repr(c)[1:-1] for c in text)
            text = "".join(shown)
        if text.isascii():
            return text
        text = text if self.has_unicode else text.translate(_ASCII_GUIDES)
        return text.encode(self.encoding, "backslashreplace").decode(self.encoding)

    def line(self, text: Text) -> Line:
        return [Phrase(self.visible(p.text), p.style, p.command, p.color) for p in phrases(text)]

    def wrap(self, text: Text) -> list[Line]:
        """Breaks only at spaces, so that a name can be copied, and not within an index."""
        line = self.line(text)
        whole, room = plain(line), min(self.width, _WIDEST_PROSE)
        bounds: list[list[int]] = []
        for start, stop in _words(whole):
            if bounds and cell_len(whole[bounds[-1][0] : stop]) <= room:
                bounds[-1][1] = stop
            else:
                bounds.append([start, stop])
        return [cut(line, start, stop) for start, stop in bounds] or [[]]


def plain(line: Line) -> str:
    return "".join([phrase.text for phrase in line])


def width(line: Line) -> int:
    return cell_len(plain(line))


def spaces(count: int) -> Phrase:
    return Phrase(" " * count)


def cut(line: Line, start: int, stop: int) -> Line:
    """Characters `start` to `stop`."""
    pieces = []
    for phrase in line:
        if text := phrase.text[max(start, 0) : max(stop, 0)]:
            pieces.append(phrase._replace(text=text))
        start, stop = start - len(phrase.text), stop - len(phrase.text)
    return pieces


def head(line: Line, cells: int) -> Line:
    return cut(line, 0, _fitting(plain(line), cells))


def tail(line: Line, cells: int) -> Line:
    whole = plain(line)
    return cut(line, len(whole) - _fitting(whole[::-1], cells), len(whole))


def stripped(line: Line) -> Line:
    whole = plain(line)
    return cut(line, 0, len(whole.rstrip())) if whole.endswith(" ") else line


def _fitting(text: str, cells: int) -> int:
    count = min(len(text), max(cells, 0))
    while count and cell_len(text[:count]) > cells:
        count -= 1
    return count


def _words(text: str) -> list[tuple[int, int]]:
    words: list[tuple[int, int]] = []
    for match in re.finditer(r"\S+", text):
        last = text[slice(*words[-1])] if words else ""
        if last.count("[") > last.count("]") and len(last) < _LONGEST_INDEX:
            words[-1] = words[-1][0], match.end()
        else:
            words.append(match.span())
    return words
