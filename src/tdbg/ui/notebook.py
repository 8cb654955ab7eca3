"""A view as HTML for a notebook: no script, no style sheet, and readable on light and dark."""

from __future__ import annotations

import itertools
import re
from html import escape

from tdbg.commands.views import Phrase, View
from tdbg.ui.layout import Document
from tdbg.ui.text import Page, stripped

_PAGE = Page(110, is_screen=False)
_MOST_LINES = 1000
_BRAILLE = re.compile("[\u2800-\u28ff]")
_BOX = (
    "margin:0;max-height:40em;overflow:auto;white-space:pre;line-height:1.2;font-family:monospace"
)
_STYLES = {
    "bad": "color:#e0434a;font-weight:bold",
    "good": "color:#2e9e5b;font-weight:bold",
    "warn": "color:#b8860b;font-weight:bold",
    "strong": "font-weight:bold",
    "faint": "opacity:.65",
    "gutter": "color:#5585d6",
    "command": "color:#1d93a8",
    "highlight": "background:#ffd33d;color:#000",
    "keyword": "color:#b05cc8",
    "string": "color:#2e9e5b",
    "number": "color:#1d93a8",
    "comment": "opacity:.65",
}


def html(view: View) -> str:
    """A long view is cut to the lines around its focus. A link's command is its tooltip."""
    document = Document(view.parts, _PAGE)
    start = max(min((document.focus or 0) - _MOST_LINES // 2, len(document) - _MOST_LINES), 0)
    stop = min(start + _MOST_LINES, len(document))
    lines = ("".join(map(_span, stripped(document[number]))) for number in range(start, stop))
    shown = itertools.chain(_left_out(start), lines, _left_out(len(document) - stop))
    return f'<pre style="{_BOX}">' + "\n".join(shown) + "</pre>"


def _left_out(count: int) -> list[str]:
    return [_span(Phrase(f"... {count:,} more lines; print() shows all", "faint"))] if count else []


def _span(phrase: Phrase) -> str:
    rules = [_STYLES.get(phrase.style, ""), f"color:{phrase.color}" if phrase.color else ""]
    if _BRAILLE.fullmatch(phrase.text):  # Its font is another, and a plot would drift off its axis.
        rules.append("display:inline-block;width:1ch")
    attributes = {"style": ";".join(filter(None, rules)), "title": _PAGE.visible(phrase.command)}
    given = "".join(f' {name}="{escape(value)}"' for name, value in attributes.items() if value)
    return f"<span{given}>{escape(phrase.text)}</span>" if given else escape(phrase.text)
