"""A source file, with notes under its lines."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tdbg.commands.views import Code, Phrase
from tdbg.ui.layout.document import Laid, lay_out
from tdbg.ui.text import Line, Page, plain, spaces, width

_GAP = 2


@lay_out.register
def _code(part: Code, page: Page) -> Laid:
    digits = len(str(part.lines[-1].number)) if part.lines else 0
    lines: list[Line] = []
    focus = None
    for number, code, notes in part.lines:
        text = page.line(code)
        if number == part.focus:
            focus, gutter = len(lines), Phrase(f"> {number:{digits}} ", "highlight")
        else:
            gutter = Phrase(f"  {number:{digits}} ", "gutter")
        lines.append([gutter, Phrase("| ", "gutter"), *text])
        indent = min(len(plain(text)) - len(plain(text).lstrip()), page.width // 4)
        lead = [Phrase(f"  {'':{digits}} : ", "gutter"), spaces(indent)]
        for at, row in enumerate(_flowed(notes, page.narrower(width(lead) + 3))):
            lines.append([*lead, *page.line(Phrase("   " if at else "└─ ", "faint")), *row])
    return Laid(lines, focus)


def _flowed(notes: Sequence[Phrase], page: Page) -> Iterator[Line]:
    row: Line = []
    used = 0
    for note in map(page.line, notes):
        if row and used + width(note) > page.width:
            yield row[:-1]
            row, used = [], 0
        row += [*note, spaces(_GAP)]
        used += width(note) + _GAP
    if row:
        yield row[:-1]
