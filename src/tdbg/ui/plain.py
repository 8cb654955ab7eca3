"""A view as text, in colour on a terminal. All text is shown literally, never as markup."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from typing import TextIO

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from tdbg.commands.views import Headline, Link, Paragraph, Section, Source, Table, View, ViewPart

_STYLES = {"bad": "bold red", "good": "bold green", "warn": "bold yellow", "plain": "bold"}
_MARGIN = 10  # for the titles of sections
_WIDEST = 100


def show(view: View, stream: TextIO) -> None:
    console = Console(file=stream, soft_wrap=True, highlight=False, force_jupyter=False)
    width = max(min(console.width, _WIDEST), 50) if console.is_terminal else _WIDEST
    encoding = console.encoding
    for number, part in enumerate(view.parts):
        if number:
            console.print()
        for line in _lines(part, width):
            line.rstrip()
            if (safe := line.plain.encode(encoding, "replace").decode(encoding)) != line.plain:
                line = Text(safe)
            console.print(line)
    stream.flush()


def _lines(part: ViewPart, width: int) -> Iterator[Text]:
    match part:
        case Headline():
            yield Text(f"tdbg: {_visible(part.text)}", _STYLES[part.tone])
        case Paragraph():
            for line in textwrap.wrap(
                _visible(part.text), width, break_long_words=False, break_on_hyphens=False
            ):
                yield Text(line)
        case Source():
            yield from _source(part, width)
        case Table():
            yield from _table(part)
        case Link():
            yield Text(f"# {part.purpose}", "dim")
            yield Text(_visible(part.command), "cyan")
        case Section():
            lines = (line for inner in part.parts for line in _lines(inner, width - _MARGIN))
            for number, line in enumerate(lines):
                yield Text.assemble((("" if number else part.title).ljust(_MARGIN), "bold"), line)


def _source(source: Source, width: int) -> Iterator[Text]:
    style = _STYLES[source.tone]
    digits = len(str(max((number for number, _ in source.lines), default=source.marked)))
    yield Text.assemble((f"{'':{digits}}--> ", "blue"), _visible(source.title))
    indent = min((len(s) - len(s.lstrip()) for _, s in source.lines if s.strip()), default=0)
    for number, code in source.lines:
        gutter = (f"{number:{digits}} | ", "blue")
        if number != source.marked:
            yield Text.assemble(gutter, (_visible(code[indent:]), "dim"))
            continue
        before, marked = (
            _visible(code[indent : source.start]),
            _visible(code[source.start : source.stop]),
        )
        yield Text.assemble(gutter, before, (marked, style), _visible(code[source.stop :]))
        if source.tone != "plain":
            blank = (f"{'':{digits}} | ", "blue")
            carets, label = " " * cell_len(before) + "^" * cell_len(marked), _visible(source.label)
            fits = digits + 4 + len(carets) + len(label) <= width
            yield Text.assemble(blank, (f"{carets} {label}" if fits else carets, style))
            for line in [] if fits else textwrap.wrap(label, width - digits - 3):
                room = max(min(cell_len(before), width - digits - 3 - len(line)), 0)
                yield Text.assemble(blank, (" " * room + line, style))
    if not source.lines and source.label:
        yield Text(f"{'':{digits}}    {_visible(source.label)}", style)


def _table(table: Table) -> Iterator[Text]:
    rows = [[_visible(cell) for cell in row] for row in table.rows]
    full = [row for row in rows if len(row) == max(map(len, rows))]
    widths = [max(map(cell_len, column)) for column in zip(*full, strict=True)]
    for number, row in enumerate(rows):
        cells = [
            cell + " " * (size - cell_len(cell))
            for cell, size in zip(row, widths, strict=False)
            if size
        ]
        is_aside = (table.has_header and not number) or len(row) < len(widths)
        yield Text("  ".join(cells), "dim" if is_aside else "")


def _visible(text: str) -> str:
    """Escape codes in a name or a line of source must not reach the terminal."""
    return "".join(c if c.isprintable() else "    " if c == "\t" else repr(c)[1:-1] for c in text)
