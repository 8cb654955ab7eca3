"""Source code with its marks, laid out as a compiler does."""

from __future__ import annotations

from collections.abc import Iterator

from rich.cells import cell_len
from rich.text import Text

from tdbg.commands.views import Mark, Source
from tdbg.ui.text import STYLES, Page

_CUT = "..."


def lines(source: Source, page: Page) -> Iterator[Text]:
    digits = len(str(max((number for number, _ in source.lines), default=source.marked)))
    yield Text.assemble((f"{'':{digits}}--> ", "blue"), page.visible(source.title))
    page, blank = page.narrower(digits + 3), (f"{'':{digits}} | ", "blue")
    indent = min((len(s) - len(s.lstrip()) for _, s in source.lines if s.strip()), default=0)
    for number, code in source.lines:
        gutter = (f"{number:{digits}} | ", "blue")
        if number == source.marked:
            first, *below = _marked(code, indent, source.marks, page)
            yield Text.assemble(gutter, first)
            yield from (Text.assemble(blank, line) for line in below)
        else:
            text = Text(page.visible(code[indent:]), "dim" if number < source.marked else "")
            yield Text.assemble(gutter, _clipped(text, page.width))
    if source.is_cut:
        yield Text.assemble(blank, (_CUT, "dim"))
    for mark in [] if source.lines else source.marks:
        if mark.label:
            yield Text.assemble(blank, (page.visible(mark.label), STYLES[mark.tone]))


def _marked(code: str, indent: int, marks: list[Mark], page: Page) -> Iterator[Text]:
    """The line, scrolled sideways if its first mark would be out of sight, then the marks."""
    first, start, lead = marks[0], indent, ""
    if cell_len(page.visible(code[indent : first.stop])) > page.width - len(_CUT):
        start = max(first.start - page.width // 4, indent)
        lead = _CUT if start > indent else ""

    def column(position: int) -> int:
        return min(len(lead) + cell_len(page.visible(code[start:position])), page.width)

    before, after = page.visible(code[start : first.start]), page.visible(code[first.stop :])
    inside = (page.visible(code[first.start : first.stop]), STYLES[first.tone])
    yield _clipped(Text.assemble((lead, "dim"), before, inside, after), page.width)
    for mark in marks:
        if mark.tone != "plain":
            left = min(column(mark.start), page.width - 1)
            sign = "^" if mark.tone == first.tone else "-"
            yield from _pointer(left, sign * max(column(mark.stop) - left, 1), mark, page)


def _pointer(left: int, underline: str, mark: Mark, page: Page) -> Iterator[Text]:
    style, line, label = STYLES[mark.tone], " " * left + underline, page.visible(mark.label)
    if not label or cell_len(f"{line} {label}") <= page.width:
        yield Text(f"{line} {label}", style)
        return
    yield Text(line, style)
    wrapped = page.wrap(mark.label)
    left = max(min(left, page.width - max(map(cell_len, wrapped))), 0)
    yield from (Text(" " * left + text, style) for text in wrapped)


def _clipped(text: Text, width: int) -> Text:
    if text.cell_len > width:
        text.truncate(width - len(_CUT), overflow="crop")
        text.append(_CUT, "dim")
    return text
