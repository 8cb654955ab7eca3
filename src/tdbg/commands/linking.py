"""Turns the names in any view's prose and tables into links."""

from __future__ import annotations

import re
from dataclasses import replace

from tdbg.commands.cursor import Cursor
from tdbg.commands.views import (
    Lazy,
    Lines,
    Paragraph,
    Phrase,
    Section,
    Source,
    Table,
    Text,
    ViewPart,
    phrases,
)

# A name has some punctuation within it. A weight that is called "weight" is no link in prose.
_NAME = re.compile(r"([^\s,;()\[\]]*[./:_][^\s,;()\[\]]*\w)")


def with_links(cursor: Cursor, step: int, parts: list[ViewPart]) -> list[ViewPart]:
    """All links lead into `step`, apart from those that name their own."""
    linker = _Linker(cursor, step)
    return [linker.part(part) for part in parts]


class _Linker:
    def __init__(self, cursor: Cursor, step: int) -> None:
        self._index, self._links = cursor.index_of(step), cursor.links_in(step)

    def part(self, part: ViewPart) -> ViewPart:
        match part:
            case Paragraph():
                return replace(part, text=self._text(part.text))
            case Lines():
                return replace(part, rows=Lazy(part.rows, self._cell))
            case Table():
                return replace(part, rows=[[*map(self._cell, row)] for row in part.rows])
            case Source():
                marks = [replace(mark, label=self._cell(mark.label)) for mark in part.marks]
                return replace(part, title=self._text(part.title), marks=marks)
            case Section():
                return replace(part, parts=[*map(self.part, part.parts)])
        return part

    def _cell(self, text: Text) -> Text:
        if isinstance(text, str) and (link := self._link(Phrase(text))).command:
            return link
        return self._text(text)

    def _text(self, text: Text) -> Text:
        linked: list[str | Phrase] = []
        for phrase in phrases(text):
            if not phrase.command:
                words = [phrase._replace(text=word) for word in _NAME.split(phrase.text)]
                linked += [self._link(word) if at % 2 else word for at, word in enumerate(words)]
            else:
                linked.append(phrase._replace(command=self._links.led_here(phrase.command)))
        return linked

    def _link(self, word: Phrase) -> Phrase:
        name, style = word.text, word.style
        if name in self._index.step.tensors:
            return self._links.tensor(name, style)
        if name in self._index.nodes_by_name:
            return self._links.node(name, style)
        if place := re.fullmatch(r"(.+\.py):(\d+)", name):
            return self._links.line(name, place[1], int(place[2]), style)
        return word
