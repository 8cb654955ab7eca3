"""The parts that belong to one job, and how a report names their ranks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tdbg.analysis.roster import describe
from tdbg.model.exchange import Exchange
from tdbg.recording.part import Part


class Rank(NamedTuple):
    number: int
    part: Part
    exchange: Exchange


Peers = dict[int, Rank]


def by_job(parts: Sequence[Part]) -> dict[str, Peers]:
    """By job, since a recording may hold restarts. A rank's own helper process is left out."""
    found: dict[str, Peers] = {}
    for part in parts:
        if (exchange := part.status.exchange) is not None:
            peers, number = found.setdefault(exchange.job, {}), part.status.rank
            if number not in peers or _claim(part) > _claim(peers[number].part):
                peers[number] = Rank(number, part, exchange)
    return {job: dict(sorted(peers.items())) for job, peers in found.items()}


def _claim(part: Part) -> tuple[float, ...]:
    exchange = part.status.exchange or Exchange()
    return part.harm is not None, bool(exchange.sent), bool(exchange.calls), part.status.started


def in_words(ranks: Iterable[int], *, begins_sentence: bool = False) -> str:
    """Such as "ranks 0 and 2 to 7"."""
    text = describe(sorted(set(ranks)))
    return text.capitalize() if begins_sentence else text
