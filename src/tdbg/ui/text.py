"""Text that is safe for a terminal, measured in its cells."""

from __future__ import annotations

from typing import NamedTuple

from rich.cells import cell_len

STYLES = {"bad": "bold red", "good": "bold green", "warn": "bold yellow", "plain": "bold"}


class Page(NamedTuple):
    """The room for a line, and the encoding that it will be written in."""

    width: int
    encoding: str

    def narrower(self, cells: int) -> Page:
        return Page(self.width - cells, self.encoding)

    def visible(self, text: str) -> str:
        """Escape codes in a name or a line of source must not reach the terminal."""
        shown = (c if c.isprintable() else "    " if c == "\t" else repr(c)[1:-1] for c in text)
        return "".join(shown).encode(self.encoding, "backslashreplace").decode(self.encoding)

    def wrap(self, text: str) -> list[str]:
        """Breaks only at spaces, so that a name can be copied, and not within an index."""
        lines = [""]
        for word in _words(self.visible(text)):
            if lines[-1] and cell_len(f"{lines[-1]} {word}") > self.width:
                lines.append("")
            lines[-1] += f" {word}" if lines[-1] else word
        return lines


def _words(text: str) -> list[str]:
    words: list[str] = []
    for word in text.split():
        is_open = words and words[-1].count("[") > words[-1].count("]") and len(words[-1]) < 32
        if is_open:
            words[-1] += f" {word}"
        else:
            words.append(word)
    return words
