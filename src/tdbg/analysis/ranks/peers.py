"""The parts that belong to one job, and how a report names their ranks."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from tdbg.analysis.ranks import together
from tdbg.analysis.roster import describe
from tdbg.model.exchange import Exchange
from tdbg.recording.part import Part


class Rank(NamedTuple):
    number: int
    part: Part
    exchange: Exchange


Peers = dict[int, Rank]


def by_launch(parts: Iterable[Part]) -> list[Peers]:
    return [_as_peers(own) for own in together.launches(parts)]


def peers_of(part: Part, parts: Iterable[Part]) -> Peers:
    found = (own for own in together.launches(parts) if any(p.path == part.path for p in own))
    return _as_peers(next(found, [part]))


def _as_peers(parts: list[Part]) -> Peers:
    """A rank's own helper process is left out."""
    ranked = sorted(parts, key=lambda part: (part.status.rank, _claim(part)))
    return {
        part.status.rank: Rank(part.status.rank, part, part.status.exchange or Exchange())
        for part in ranked
    }


def _claim(part: Part) -> tuple[float, ...]:
    exchange = part.status.exchange or Exchange()
    return part.harm is not None, bool(exchange.sent), bool(exchange.calls), part.status.started


def in_words(ranks: Iterable[int], *, begins_sentence: bool = False) -> str:
    """Such as "ranks 0 and 2 to 7"."""
    text = describe(sorted(set(ranks)))
    return text.capitalize() if begins_sentence else text
