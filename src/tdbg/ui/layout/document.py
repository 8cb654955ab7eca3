"""The lines of a whole view. Each is made when it is asked for."""

from __future__ import annotations

import bisect
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tdbg.commands.views import Lazy, ViewPart
from tdbg.errors import UsageError
from tdbg.model.layout import Index
from tdbg.ui.text import Line, Page


class Spot(NamedTuple):
    """Characters `start` to `stop` of a line."""

    line: int
    start: int = 0
    stop: int = 0


class Laid(NamedTuple):
    """The lines of one part.

    `focus` is the line to bring into sight, and `header` one that should stay in sight. `locate`
    finds an element of an array, or raises a UsageError that says why it is not shown.
    """

    lines: Sequence[Line]
    focus: int | None = None
    header: int | None = None
    locate: Callable[[Index], Spot] | None = None


@functools.singledispatch
def lay_out(part: ViewPart, page: Page) -> Laid:
    raise TypeError(f"no layout is registered for {type(part).__name__}")


class Document:
    def __init__(self, parts: Sequence[ViewPart], page: Page, *, is_spaced: bool = True) -> None:
        self._pieces: list[Laid] = []
        for part in parts:
            if self._pieces and is_spaced:
                self._pieces.append(Laid([[]]))
            self._pieces.append(lay_out(part, page))
        self._starts = [0, *itertools.accumulate(len(piece.lines) for piece in self._pieces)]

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[Line]:
        for piece in self._pieces:
            yield from piece.lines

    def __getitem__(self, number: int) -> Line:
        piece, start = self._piece_at(number)
        return piece.lines[number - start]

    @property
    def focus(self) -> int | None:
        return next((start + p.focus for p, start in self._placed() if p.focus is not None), None)

    def header_over(self, number: int) -> int | None:
        """The line with the titles of the columns, if line `number` lies under one."""
        piece, start = self._piece_at(number)
        is_under = piece.header is not None and start + piece.header < number
        return start + (piece.header or 0) if is_under else None

    def locate(self, index: Index) -> Spot:
        for piece, start in self._placed():
            if piece.locate is not None:
                spot = piece.locate(index)
                return spot._replace(line=start + spot.line)
        raise UsageError("no tensor's elements are shown. Print one with `pt` first.")

    def as_one_part(self) -> Laid:
        header = next((s + p.header for p, s in self._placed() if p.header is not None), None)
        locate = self.locate if any(piece.locate for piece in self._pieces) else None
        return Laid(Lazy(range(len(self)), self.__getitem__), self.focus, header, locate)

    def _placed(self) -> Iterator[tuple[Laid, int]]:
        return zip(self._pieces, self._starts, strict=False)

    def _piece_at(self, number: int) -> tuple[Laid, int]:
        if not 0 <= number < len(self):
            raise IndexError(number)
        at = bisect.bisect_right(self._starts, number) - 1
        return self._pieces[at], self._starts[at]
