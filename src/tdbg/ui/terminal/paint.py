"""Turns the part of a line that is in sight into styled cells."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from rich.cells import cell_len
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip

from tdbg.commands.views import Phrase
from tdbg.ui.text import Line


class Highlight(NamedTuple):
    """Of characters `start` to `stop`. A later one covers an earlier one."""

    start: int
    stop: int
    style: Style


def paint(
    line: Line, cells: range, style_of: Callable[[Phrase], Style], highlights: Sequence[Highlight]
) -> Strip:
    segments: list[Segment] = []
    start = cell = skipped = 0
    for phrase in line:
        if cell >= cells.stop:
            break
        cell += cell_len(phrase.text)
        if cell <= cells.start:
            skipped = cell
        else:
            segments += _segments(phrase.text, start, style_of(phrase), highlights)
        start += len(phrase.text)
    return Strip(segments).crop(cells.start - skipped, cells.stop - skipped)


def _segments(
    text: str, start: int, style: Style, highlights: Sequence[Highlight]
) -> Iterator[Segment]:
    stop = start + len(text)
    if not (inside := [h for h in highlights if h.start < stop and h.stop > start]):
        yield Segment(text, style)
        return
    styles = [style] * len(text)
    for highlight in inside:
        first, last = max(highlight.start, start) - start, min(highlight.stop, stop) - start
        styles[first:last] = [style + highlight.style] * (last - first)
    at = 0
    for each, run in itertools.groupby(styles):
        count = len(list(run))
        yield Segment(text[at : at + count], each)
        at += count
