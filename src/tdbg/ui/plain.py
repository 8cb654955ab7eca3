"""A view as text, in colour on a terminal. All text is shown literally, never as markup."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TextIO

from rich.console import Console
from rich.text import Text

from tdbg.commands.views import Headline, Link, Paragraph, Section, Source, Table, View, ViewPart
from tdbg.ui import excerpt, table
from tdbg.ui.text import STYLES, Page

_MARGIN = 10  # for the titles of sections
_NARROWEST, _USUAL, _WIDEST = 50, 100, 120


def show(view: View, stream: TextIO) -> None:
    console = Console(file=stream, soft_wrap=True, highlight=False, force_jupyter=False)
    width = max(min(console.width, _WIDEST), _NARROWEST) if console.is_terminal else _USUAL
    for number, part in enumerate(view.parts):
        if number:
            console.print()
        for line in _lines(part, Page(width, console.encoding)):
            line.rstrip()
            console.print(line)
    stream.flush()


def _lines(part: ViewPart, page: Page) -> Iterator[Text]:
    match part:
        case Headline():
            yield Text(f"tdbg: {page.visible(part.text)}", STYLES[part.tone])
        case Paragraph():
            yield from map(Text, page.wrap(part.text))
        case Source():
            yield from excerpt.lines(part, page)
        case Table():
            yield from table.lines(part, page)
        case Link():
            yield Text(f"# {part.purpose}", "dim")
            yield Text(page.visible(part.command), "cyan")  # never broken, so that it can be pasted
        case Section():
            lines = (line for inner in part.parts for line in _lines(inner, page.narrower(_MARGIN)))
            for number, line in enumerate(lines):
                yield Text.assemble((("" if number else part.title).ljust(_MARGIN), "bold"), line)
