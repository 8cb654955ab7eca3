"""Follows a value back through collectives, to the rank that bore it.

Each rank has walked its own ops, and says of each non-finite value that it gave to a collective
whether it bore it or by which collective it came. This only joins those ends.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from tdbg.analysis import wording
from tdbg.analysis.ranks.peers import Peers, Rank, in_words, peers_of
from tdbg.analysis.verdict import Crossing, Origin, Verdict
from tdbg.model import exchange
from tdbg.model.exchange import Call, Sent
from tdbg.recording import ranks as files
from tdbg.recording.part import Part
from tdbg.recording.segment import MALFORMED, Damaged


class Leg(NamedTuple):
    """`others` gave non-finite values of their own making to the same collective."""

    sender: Rank
    sent: Sent
    others: list[int]


def route(arrival: Call | None, peers: Peers) -> list[Leg]:
    """Backwards from `arrival`. It is whole if the last leg has no source."""
    senders: dict[tuple[str, int], list[tuple[Rank, Sent]]] = {}
    for rank in peers.values() if arrival else ():
        for sent in rank.exchange.sent:
            senders.setdefault(sent.call[:2], []).append((rank, sent))
    legs: list[Leg] = []
    while arrival and (found := senders.pop(arrival[:2], None) or _to_any(arrival, senders)):
        rank, sent = min(found, key=lambda each: _likelihood(*each))
        others = [r.number for r, s in found if r is not rank and not (s.source or s.is_deliberate)]
        legs.append(Leg(rank, sent, others))
        arrival = sent.source
    return legs


def bearer(harmed: Part, parts: Sequence[Part]) -> Part:
    """The part in which the value that harmed this one was born, as far as that is known."""
    if harmed.harm is None or (own := harmed.status.exchange) is None or own.arrival is None:
        return harmed
    legs = route(own.arrival, peers_of(harmed, parts))
    return legs[-1].sender.part if legs and _explanation(legs[-1]) else harmed


def followed(verdict: Verdict, harmed: Part, parts: Sequence[Part]) -> Verdict:
    """The job's verdict, from the one that a harmed rank has made alone."""
    if (own := harmed.status.exchange) is None:
        return verdict
    peers, receiver = peers_of(harmed, parts), harmed.status.rank
    legs = route(verdict.arrival, peers)
    born = _explanation(legs[-1]) if legs else None
    if born is not None:
        its_harm = legs[-1].sender.part.harm
        is_as_early = born.harm and its_harm and harmed.harm and its_harm.step <= harmed.harm.step
        harm = born.harm if is_as_early else f"On rank {receiver}, i{verdict.harm[1:]}"
        verdict = replace(born, harm=harm)
    elif verdict.arrival is not None:
        verdict = _unexplained(verdict, legs, receiver, peers)
    else:
        borne = (sent for sent in own.sent if not (sent.source or sent.is_deliberate))
        passed_on = [sent for sent in borne if sent.call.step >= verdict.origin.step]
        legs = [Leg(peers[receiver], sent, []) for sent in passed_on[:1]]
    crossings = [Crossing(leg.sender.number, leg.sent.call) for leg in reversed(legs)]
    story = [*map(_leg_in_words, reversed(legs)), *_fates(peers, verdict)]
    return replace(verdict, crossings=crossings, ranks=story)


def continued(verdict: Verdict, part: Part, parts: Sequence[Part]) -> tuple[Verdict, Origin]:
    """A rank's own account of a value that arrived, with what came before and where it began."""
    legs = route(verdict.arrival, peers_of(part, parts)) if verdict.arrival else []
    story, born = [*map(_leg_in_words, reversed(legs))], _explanation(legs[-1]) if legs else None
    if born is None:
        return replace(verdict, ranks=story), verdict.origin
    origin, place = born.origin, f", at {wording.place(born.frame)}" if born.frame else ""
    birth = f"It was born on rank {origin.rank} in step {origin.step}, in {origin.node}{place}."
    return replace(verdict, ranks=[f"{birth} {origin.cause}", *story], advice=born.advice), origin


def _likelihood(rank: Rank, sent: Sent) -> tuple[int, ...]:
    """As within a rank: accidents before masks, and NaN before Inf."""
    is_relay = sent.source is not None
    return sent.is_deliberate, not sent.has_nan, is_relay, sent.verdict is None, rank.number


def _to_any(
    arrival: Call, senders: dict[tuple[str, int], list[tuple[Rank, Sent]]]
) -> list[tuple[Rank, Sent]]:
    """A receive that names no sender may have got any send to its rank."""
    if not arrival.group.endswith(f"#{exchange.ANY_SOURCE}"):
        return []
    receiver = exchange.members(arrival.group)[0]
    keys = [key for key in senders if "#" in key[0] and exchange.members(key[0])[-1] == receiver]
    nearest = min(keys, key=lambda k: abs(senders[k][0][1].call.step - arrival.step), default=None)
    return [] if nearest is None else senders.pop(nearest)


def _explanation(leg: Leg) -> Verdict | None:
    part, number = leg.sender.part, leg.sent.verdict
    if number is None:
        return None
    try:
        is_own = number == exchange.OWN_VERDICT
        return Verdict.from_json(part.verdict() if is_own else files.read_sent(part.path, number))
    except (OSError, Damaged, *MALFORMED):
        return None


def _unexplained(verdict: Verdict, legs: list[Leg], receiver: int, peers: Peers) -> Verdict:
    """The trail ends at a collective: either that made the value, or its sender cannot be asked."""
    call = legs[-1].sent.source if legs else verdict.arrival
    if call is None:
        cause = f"Rank {legs[-1].sender.number} bore it, but its explanation is missing."
        advice = "Open that rank, and ask `why` of what it gave to the collective."
    elif silent := _silent(call, legs[-1].sender.number if legs else receiver, peers):
        cause = (
            f"It came from another rank. The recording does not say what {in_words(silent)} "
            f"gave to that {call.kind}."
        )
        advice = (
            "If other machines recorded into folders of their own, copy their parts into this one."
        )
    elif call.kind in exchange.SUMS and verdict.value != "NaN":
        cause = f"Every rank gave finite values to this {call.kind}, so their sum overflowed."
        advice = "Divide by the number of ranks before the sum, or sum in a wider type."
        if not legs:
            origin = replace(verdict.origin, cause=cause)
            return replace(verdict, origin=origin, advice=[advice], arrival=None)
    else:
        cause = "No rank says that it gave a non-finite value to it."
        advice = "Check that nothing writes a tensor while a collective is still using it."
    origin = replace(verdict.origin, cause=f"{verdict.origin.cause} {cause}")
    return replace(verdict, origin=origin, advice=[advice])


def _silent(call: Call, receiver: int, peers: Peers) -> list[int]:
    def has_spoken(number: int) -> bool:
        if (rank := peers.get(number)) is None:
            return False
        status = rank.part.status
        return rank.exchange.saving == "done" or (status.keep_going and status.steps > call.step)

    members = exchange.members(call.group)
    return [number for number in members if number != receiver and not has_spoken(number)]


def _leg_in_words(leg: Leg) -> str:
    call, sender = leg.sent.call, leg.sender.number
    others = in_words(n for n in exchange.members(call.group) if n != sender)
    how = f"sent it to {others}"
    if call.kind not in exchange.PAIRED:
        how = f"gave it to {'an' if call.kind[0] == 'a' else 'a'} {call.kind} with {others}"
    text = f"Rank {sender} {how} in step {call.step}"
    text += f", at {wording.place(call.frame)}." if call.frame else "."
    if leg.others:
        text += f" {in_words(leg.others, begins_sentence=True)} bore such values too."
    return text


def _fates(peers: Peers, verdict: Verdict) -> Iterator[str]:
    harms = {number: rank.part.harm for number, rank in peers.items() if rank.part.harm}
    stopped = [n for n, rank in peers.items() if n not in harms and rank.exchange.obeyed]
    text = f"{in_words(harms, begins_sentence=True)} found harm"
    yield f"{text}, and {in_words(stopped)} stopped too." if stopped else f"{text}."
    damaged = [number for number, harm in harms.items() if harm.damaged]
    if damaged and "already damaged" not in verdict.harm:
        yield f"The model is already damaged on {in_words(damaged)}: do not save it."
