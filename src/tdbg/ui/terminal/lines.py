"""The lines of an output, of which any may fail to be made, as a user's own rows can."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Sequence

from tdbg.commands.views import Paragraph, Phrase, ViewPart
from tdbg.ui.layout import Document
from tdbg.ui.text import Line, Page, stripped

_CACHED = 512  # lines; a few screens
_SAMPLE, _FEW = 40, 6  # lines


class OutputLines:
    def __init__(self, parts: Sequence[ViewPart], page: Page) -> None:
        self.page = page
        try:
            self.document = Document(parts, page)
        except Exception as error:
            self.document = Document([Paragraph(_apology("output", error))], page)
        self._cached = functools.lru_cache(_CACHED)(self.make)

    def __len__(self) -> int:
        return len(self.document)

    def __getitem__(self, number: int) -> Line:
        return self._cached(number)

    def make(self, number: int) -> Line:
        """Past the cache, for a search that would only flush it."""
        try:
            return stripped(self.document[number])
        except (Exception, SystemExit) as error:
            return self.page.line(_apology("line", error))

    def header_over(self, number: int) -> int | None:
        return self.document.header_over(number) if 0 <= number < len(self) else None

    def is_header(self, number: int) -> bool:
        return self.header_over(number + 1) == number

    @functools.cached_property
    def is_crowded(self) -> bool:
        """Whether most of its lines have links, as those of a tree or of code do."""
        first = max((self.document.focus or 0) - _SAMPLE // 2, 0)
        sample = [self[number] for number in range(first, min(first + _SAMPLE, len(self)))]
        linked = sum(any(phrase.command for phrase in line) for line in sample)
        return linked > max(len(sample) // 2, _FEW)


def describe(error: BaseException) -> str:
    with contextlib.suppress(Exception):
        return f"{type(error).__name__}: {error}"
    return type(error).__name__


def _apology(thing: str, error: BaseException) -> Phrase:
    return Phrase(f"This {thing} cannot be shown ({describe(error)}).", "bad")
