"""Headlines, paragraphs, plain lines and sections."""

from __future__ import annotations

from tdbg.commands.views import (
    Definitions,
    Headline,
    Lazy,
    Lines,
    Paragraph,
    Phrase,
    Section,
    ShellCommand,
)
from tdbg.model.layout import Index
from tdbg.ui.layout.document import Document, Laid, Spot, lay_out
from tdbg.ui.text import Line, Page, spaces, width

_MARGIN = 10  # for the titles of sections
_INDENT, _GAP = 2, 2


@lay_out.register
def _headline(part: Headline, page: Page) -> Laid:
    text = Phrase(f"tdbg: {part.text}", part.tone)
    return Laid(page.wrap(text) if page.is_screen else [page.line(text)])


@lay_out.register
def _paragraph(part: Paragraph, page: Page) -> Laid:
    is_whole = part.is_code and not page.is_screen
    return Laid([page.line(part.text)] if is_whole else page.wrap(part.text))


@lay_out.register
def _lines(part: Lines, page: Page) -> Laid:
    return Laid(Lazy(part.rows, page.line), part.focus)


@lay_out.register
def _definitions(part: Definitions, page: Page) -> Laid:
    terms = [[spaces(_INDENT), *page.line(term)] for term, _ in part.rows]
    widest = _INDENT + part.term_width if part.term_width else max(map(width, terms), default=0)
    margin, lines = min(widest, page.width * 2 // 5) + _GAP, []
    for term, (_, meaning) in zip(terms, part.rows, strict=True):
        beside = [line for line in page.narrower(margin).wrap(meaning) if line]
        if beside and width(term) + _GAP <= margin:
            term += [spaces(margin - width(term)), *beside.pop(0)]
        lines += [term, *([spaces(margin), *line] for line in beside)]
    return Laid(lines)


@lay_out.register
def _shell_command(part: ShellCommand, page: Page) -> Laid:
    command = page.line(Phrase(part.command, "command"))  # never broken, so that it can be pasted
    return Laid([page.line(Phrase(f"# {part.purpose}", "faint")), command])


@lay_out.register
def _section(part: Section, page: Page) -> Laid:
    margin = _MARGIN if part.title else 0
    inner = Document(part.parts, page.narrower(margin), is_spaced=False).as_one_part()
    if not margin:
        return inner

    def line(number: int) -> Line:
        title = spaces(margin) if number else Phrase(part.title.ljust(margin), "strong")
        return [title, *inner.lines[number]]

    def locate(index: Index) -> Spot:
        assert inner.locate is not None
        at, start, stop = inner.locate(index)
        return Spot(at, start + margin, stop + margin)

    lines = Lazy(range(len(inner.lines)), line)
    return inner._replace(lines=lines, locate=locate if inner.locate else None)
