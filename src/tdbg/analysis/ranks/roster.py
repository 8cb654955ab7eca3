"""The parts that belong to one job, and how a report names their ranks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tdbg.analysis import wording
from tdbg.model.exchange import Exchange
from tdbg.recording.part import Part

_MOST_SPANS = 6


class Rank(NamedTuple):
    number: int
    part: Part
    exchange: Exchange


Roster = dict[int, Rank]


def rosters(parts: Sequence[Part]) -> dict[str, Roster]:
    """By job, since a recording may hold restarts. A rank's own helper process is left out."""
    found: dict[str, Roster] = {}
    for part in parts:
        if (exchange := part.status.exchange) is not None:
            roster, number = found.setdefault(exchange.job, {}), part.status.rank
            if number not in roster or _claim(part) > _claim(roster[number].part):
                roster[number] = Rank(number, part, exchange)
    return {job: dict(sorted(roster.items())) for job, roster in found.items()}


def _claim(part: Part) -> tuple[int, ...]:
    exchange = part.status.exchange or Exchange()
    return part.harm is not None, bool(exchange.sent), bool(exchange.calls), part.status.pid


def in_words(ranks: Iterable[int], *, begins_sentence: bool = False) -> str:
    """Such as "ranks 0 and 2 to 7"."""
    numbers, spans = sorted(set(ranks)), list[list[int]]()
    for number in numbers:
        if spans and number == spans[-1][-1] + 1:
            spans[-1].append(number)
        else:
            spans.append([number])
    shown = spans[:_MOST_SPANS]
    words = [w for s in shown for w in ([f"{s[0]} to {s[-1]}"] if s[2:] else map(str, s))]
    if rest := len(numbers) - sum(map(len, shown)):
        words.append(f"{rest:,} more")
    noun = ("Rank" if begins_sentence else "rank") + "s" * (len(numbers) > 1)
    return f"{noun} {wording.listing(words, len(words))}"
