"""A view as text, in colour on a terminal. All text is shown literally, never as markup."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import TextIO

from rich.console import COLOR_SYSTEMS, Console
from rich.style import Style

from tdbg.commands.views import View
from tdbg.ui.layout import Document
from tdbg.ui.text import STYLES, Line, Page, plain, stripped

_NARROWEST, _USUAL = 50, 100
FILE_PAGE = Page(_USUAL, is_screen=False, has_color=False)


def show(view: View, stream: TextIO) -> None:
    write(Document(view.parts, page_of(stream)), stream)


def page_of(stream: TextIO) -> Page:
    console = _console(stream)
    if not console.is_terminal:
        return FILE_PAGE._replace(encoding=console.encoding)
    has_color = console.color_system is not None and not console.no_color
    return Page(max(console.width, _NARROWEST), console.encoding, has_color=has_color)


def write(lines: Iterable[Line], stream: TextIO) -> None:
    console = _console(stream)
    system = COLOR_SYSTEMS.get(console.color_system or "")

    @functools.cache
    def style_of(name: str, color: str) -> Style:
        style = Style.parse(f"{STYLES[name]} {color}")
        return style.without_color if console.no_color else style

    for line in lines:
        if system is None:
            stream.write(plain(line).rstrip() + "\n")
        else:
            styled = ((style_of(p.style, p.color), p.text) for p in stripped(line))
            stream.write("".join(s.render(text, color_system=system) for s, text in styled) + "\n")
    stream.flush()


def _console(stream: TextIO) -> Console:
    return Console(file=stream, force_jupyter=False)
