"""Views as JSON for the page. The rows of a long part stay here, until the page asks for them."""

from __future__ import annotations

import bisect
import collections
import functools
import itertools
import re
from typing import Any

from tdbg.commands import views
from tdbg.commands.progress import Progress
from tdbg.commands.views import Phrase, Text, View, ViewPart
from tdbg.errors import UsageError
from tdbg.model.layout import Index
from tdbg.ui.layout import Document
from tdbg.ui.text import Page, plain, stripped
from tdbg.ui.web.destinations import destination

Json = dict[str, Any]

_MOST_OUTPUTS = 50
_MOST_TABLE_ROWS = 300
_FIRST_LINES = 120
_TEXT = Page(100)
visible = _TEXT.visible


def text(given: Text, step: int | None = None) -> list[str | Json]:
    """`step` is the one that a link means if it names none."""
    return [_phrase(phrase, step) for phrase in _TEXT.line(given) if phrase.text]


def _phrase(phrase: Phrase, step: int | None) -> str | Json:
    fields: Json = {name: value for name, value in phrase._asdict().items() if value}
    if phrase.command and (place := destination(phrase.command)) is not None:
        fields["page"], fields["params"] = place
    if phrase.command and step is not None:
        fields["step"] = step
    return fields if len(fields) > 1 else phrase.text


class Output:
    def __init__(self, number: int, line: str, view: View, columns: int, step: int | None) -> None:
        self._number, self._page, self._step = number, Page(columns), step
        self._text = functools.partial(text, step=step)
        self._documents: list[Document] = []
        self.pattern: re.Pattern[str] | None = None  # the last that was searched for
        self.json: Json = {
            "id": number,
            "line": line,
            "parts": [self._part(part) for part in view.parts],
            "menu": self._text(list(view.menu)),
        }

    def lines(self, part: int, start: int, stop: int) -> list[list[str | Json]]:
        if not 0 <= part < len(self._documents):
            raise UsageError(f"that output has no part {part}.")
        document = self._documents[part]
        return [
            self._text(list(stripped(document[n]))) for n in range(start, min(stop, len(document)))
        ]

    def search(
        self, pattern: re.Pattern[str], after: tuple[int, int], progress: Progress
    ) -> tuple[int, int] | None:
        """The part and the line of the next match, from the top again after the last."""
        starts = [0, *itertools.accumulate(map(len, self._documents))]
        first, count = sum(map(len, self._documents[: after[0]])) + after[1] + 1, starts[-1]
        for done in range(count):
            progress.report("searching", done, count)
            part = bisect.bisect_right(starts, at := (first + done) % count) - 1
            if pattern.search(plain(self._documents[part][at - starts[part]])):
                return part, at - starts[part]
        return None

    def locate(self, index: Index) -> tuple[int, int]:
        for part, document in enumerate(self._documents):
            if document.as_one_part().locate is not None:
                return part, document.locate(index).line
        raise UsageError("no tensor's elements are shown. Print one with `pt` first.")

    def _part(self, part: ViewPart) -> Json:
        match part:
            case views.Headline():
                return {"kind": "headline", "text": self._text(part.text), "tone": part.tone}
            case views.Paragraph():
                return {"kind": "paragraph", "text": self._text(part.text), "is_code": part.is_code}
            case views.Section():
                return {
                    "kind": "section",
                    "title": part.title,
                    "parts": [*map(self._part, part.parts)],
                }
            case views.ShellCommand():
                return {"kind": "shell", "text": self._text(part.command), "purpose": part.purpose}
            case views.Source():
                return _source(part, step=self._step)
            case views.Table() if len(part.rows) <= _MOST_TABLE_ROWS:
                rows = [[*map(self._text, row)] for row in part.rows]
                return {"kind": "table", "rows": rows, "has_header": part.has_header}
            case views.Definitions():
                return {
                    "kind": "definitions",
                    "rows": [[*map(self._text, row)] for row in part.rows],
                }
        return self._as_lines(part)

    def _as_lines(self, part: ViewPart) -> Json:
        """As the terminal lays it out, so that a new kind of part needs no code here."""
        document, number = Document([part], self._page), len(self._documents)
        self._documents.append(document)
        return {
            "kind": "lines",
            "output": self._number,
            "part": number,
            "count": len(document),
            "first": self.lines(number, 0, _FIRST_LINES),
            "focus": document.focus,
            "header": document.as_one_part().header,
        }


class Outputs:
    """The latest ones, by number."""

    def __init__(self) -> None:
        self._outputs: collections.OrderedDict[int, Output] = collections.OrderedDict()
        self._numbers = itertools.count(1)

    def add(self, line: str, view: View, columns: int, step: int | None = None) -> Output:
        number = next(self._numbers)
        self._outputs[number] = output = Output(number, line, view, columns, step)
        if len(self._outputs) > _MOST_OUTPUTS:
            self._outputs.popitem(last=False)
        return output

    def find(self, number: int) -> Output | None:
        if number in self._outputs:
            self._outputs.move_to_end(number)
        return self._outputs.get(number)

    def get(self, number: int) -> Output:
        if (output := self.find(number)) is None:
            raise UsageError("that output is no longer held. Run its command again.")
        return output


def _source(source: views.Source, step: int | None) -> Json:
    """The marked line comes in pieces, since escapes and wide characters move its columns."""
    lines = []
    for number, code in source.lines:
        marks = source.marks if number == source.marked else []
        bounds = sorted({0, len(code), *(at for mark in marks for at in (mark.start, mark.stop))})
        pieces = []
        for start, stop in itertools.pairwise(bounds):
            over = [mark for mark in marks if mark.start <= start < mark.stop]
            tone = min(over, key=lambda mark: mark.stop - mark.start).tone if over else None
            pieces.append({"text": visible(code[start:stop]), "tone": tone})
        lines.append({"number": number, "pieces": pieces})
    code = dict(source.lines).get(source.marked, "")
    labels = [
        {
            "text": text(mark.label, step),
            "tone": mark.tone,
            "column": len(visible(code[: mark.start])),
        }
        for mark in source.marks
        if views.unstyled(mark.label)
    ]
    return {
        "kind": "source",
        "title": text(source.title, step),
        "lines": lines,
        "marked": source.marked,
        "labels": labels,
    }
