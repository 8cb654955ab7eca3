"""Finds the matches of `/REGEX` in an output."""

from __future__ import annotations

import re
from typing import NamedTuple

from tdbg.commands.progress import Progress
from tdbg.errors import UsageError
from tdbg.ui.layout.document import Spot
from tdbg.ui.terminal.lines import OutputLines
from tdbg.ui.text import Line, plain


class Match(NamedTuple):
    spot: Spot
    has_wrapped: bool


def spans(pattern: re.Pattern[str], line: Line) -> list[tuple[int, int]]:
    """An empty match is none, since it cannot be shown."""
    return [match.span() for match in pattern.finditer(plain(line)) if match.group()]


def find(
    pattern: re.Pattern[str], lines: OutputLines, start: Spot, step: int, progress: Progress
) -> Match:
    """The first match after `start`, or before it if `step` is -1. It goes round the end."""
    count = len(lines)
    for done in range(count + 1 if count else 0):
        progress.report("searching", done, count)
        laps, number = divmod(start.line + done * step, count)
        for first, last in spans(pattern, lines.make(number))[::step]:
            if done or (first - start.start) * step > 0:
                return Match(Spot(number, first, last), bool(laps))
    raise UsageError(f"nothing in this output matches {pattern.pattern}")
