"""The colours of each theme, and the style that they give a phrase."""

from __future__ import annotations

import contextlib
import functools
import os
from dataclasses import dataclass

from rich.color import ColorParseError
from rich.style import Style

from tdbg.commands.views import Phrase
from tdbg.ui.text import STYLES

# A link in one of these styles takes the links' colour. In any other, its colour means something.
_NEUTRAL = ("", "strong", "command", "faint", "gutter")


@dataclass(frozen=True, eq=False)
class Palette:
    """`paper`, `ink` and `band` are colours in Textual's CSS. The others are styles in Rich's."""

    paper: str
    ink: str
    band: str  # behind the title and the hints
    link: str
    styles: dict[str, str]
    match: str
    found: str  # the match, or the element, that was scrolled to
    selected: str = "bold reverse"

    def of(self, phrase: Phrase, is_crowded: bool) -> Style:
        """Among many links, only their colour marks them: underlines would be all one saw."""
        return _style(self, phrase.style, phrase.color, bool(phrase.command), is_crowded)


@functools.lru_cache(4096)
def _style(palette: Palette, name: str, color: str, is_link: bool, is_crowded: bool) -> Style:
    style = Style.parse(palette.styles.get(name, ""))
    if is_link and name in _NEUTRAL and palette.link:
        style += Style(color=palette.link, dim=False)
    if is_link and not is_crowded:
        style += Style(underline=True)
    elif is_link and not palette.link:
        # For GNU Screen's sake, terminals that go by its name show italics in reverse.
        has_italics = not os.environ.get("TERM", "").startswith("screen")
        style += Style(italic=True) if has_italics else Style(underline=True)
    if color and palette.link:
        with contextlib.suppress(ColorParseError):
            style += Style(color=color)
    return style


def _styles(
    *, faint: str, red: str, green: str, yellow: str, purple: str, figures: str
) -> dict[str, str]:
    return STYLES | {
        "bad": f"bold {red}",
        "good": f"bold {green}",
        "warn": f"bold {yellow}",
        "faint": faint,
        "gutter": faint,
        "command": "bold",  # The links have its colour.
        "keyword": purple,
        "string": green,
        "number": figures,
        "comment": faint,
    }


_OWN = "ansi_default"

# The backgrounds are nearly grey, so that a terminal of 256 colours still tells them apart.
THEMES = {
    "terminal": Palette(
        paper=_OWN,
        ink=_OWN,
        band=_OWN,
        link="cyan",
        styles=_styles(
            faint="dim",
            red="red",
            green="green",
            yellow="yellow",
            purple="magenta",
            figures="bright_blue",
        ),
        match="not bold black on yellow",
        found="bold bright_white on magenta",
    ),
    "dark": Palette(
        paper="#16181d",
        ink="#d3d8e3",
        band="#25282f",
        link="#6cb8ff",
        styles=_styles(
            faint="#7f889d",
            red="#ff7580",
            green="#84d49a",
            yellow="#ecc374",
            purple="#c9a1f7",
            figures="#5fcfc0",
        ),
        match="#ffe9b0 on #5c4a1a",
        found="bold #16181d on #ffd166",
    ),
    "light": Palette(
        paper="#fcfcfc",
        ink="#23272f",
        band="#ecedf0",
        link="#0b62c4",
        styles=_styles(
            faint="#6d7482",
            red="#c9212f",
            green="#17753a",
            yellow="#935f00",
            purple="#7b3fc4",
            figures="#11807a",
        ),
        match="#23272f on #ffeea8",
        found="bold #23272f on #ffb938",
    ),
}

COLORLESS = Palette(
    paper=_OWN,
    ink=_OWN,
    band=_OWN,
    link="",
    styles=_styles(faint="dim", red="", green="", yellow="", purple="", figures=""),
    match="reverse",
    found="bold reverse underline",
)
