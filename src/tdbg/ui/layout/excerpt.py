"""Source code with its marks, laid out as a compiler does."""

from __future__ import annotations

from collections.abc import Iterator

from rich.cells import cell_len

from tdbg.commands.views import Mark, Phrase, Source, Text, phrases
from tdbg.ui.layout.document import Laid, lay_out
from tdbg.ui.text import Line, Page, head, spaces, width

_CUT = "..."


@lay_out.register
def _excerpt(part: Source, page: Page) -> Laid:
    return Laid(list(_lines(part, page)))


def _lines(source: Source, page: Page) -> Iterator[Line]:
    digits = len(str(max((number for number, _ in source.lines), default=source.marked)))
    yield [Phrase(f"{'':{digits}}--> ", "gutter"), *page.line(source.title)]
    page, blank = page.narrower(digits + 3), Phrase(f"{'':{digits}} | ", "gutter")
    indent = min((len(s) - len(s.lstrip()) for _, s in source.lines if s.strip()), default=0)
    for number, code in source.lines:
        gutter = Phrase(f"{number:{digits}} | ", "gutter")
        if number == source.marked:
            first, *below = _marked(code, indent, source.marks, page)
            yield [gutter, *first]
            yield from ([blank, *line] for line in below)
        else:
            text = page.line(Phrase(code[indent:], "faint" if number < source.marked else ""))
            yield [gutter, *_clipped(text, page.width)]
    if source.is_cut:
        yield [blank, Phrase(_CUT, "faint")]
    for mark in [] if source.lines else source.marks:
        if mark.label:
            yield [blank, *page.line(_label(mark))]


def _marked(code: str, indent: int, marks: list[Mark], page: Page) -> Iterator[Line]:
    """The line, scrolled sideways if its first mark would be out of sight, then the marks."""
    first, start, lead = marks[0], indent, ""
    if cell_len(page.visible(code[indent : first.stop])) > page.width - len(_CUT):
        start = max(first.start - page.width // 4, indent)
        lead = _CUT if start > indent else ""

    def column(position: int) -> int:
        return min(len(lead) + cell_len(page.visible(code[start:position])), page.width)

    inside = Phrase(code[first.start : first.stop], first.tone)
    line = page.line([Phrase(lead, "faint"), code[start : first.start], inside, code[first.stop :]])
    yield _clipped(line, page.width)
    for mark in marks:
        if mark.tone != "strong":
            left = min(column(mark.start), page.width - 1)
            sign = "^" if mark.tone == first.tone else "-"
            yield from _pointer(left, sign * max(column(mark.stop) - left, 1), mark, page)


def _pointer(left: int, underline: str, mark: Mark, page: Page) -> Iterator[Line]:
    line, label = [spaces(left), Phrase(underline, mark.tone)], page.line(_label(mark))
    if not width(label) or width(line) + 1 + width(label) <= page.width:
        yield [*line, spaces(1), *label]
        return
    yield line
    wrapped = page.wrap(_label(mark))
    left = max(min(left, page.width - max(map(width, wrapped))), 0)
    yield from ([spaces(left), *text] for text in wrapped)


def _label(mark: Mark) -> Text:
    return [phrase._replace(style=mark.tone) for phrase in phrases(mark.label)]


def _clipped(line: Line, room: int) -> Line:
    return [*head(line, room - len(_CUT)), Phrase(_CUT, "faint")] if width(line) > room else line
