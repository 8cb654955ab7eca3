"""Ranks that stopped at different collectives, or that lost a peer."""

from __future__ import annotations

import socket
import time
from collections.abc import Iterator
from typing import Literal, NamedTuple

from tdbg.analysis import wording
from tdbg.analysis.ranks import LOST, MISMATCH
from tdbg.analysis.ranks.peers import Peers, Rank, in_words
from tdbg.model import exchange
from tdbg.model.exchange import Call
from tdbg.model.location import Frame
from tdbg.model.outcome import Clue, Finding
from tdbg.recording import folder
from tdbg.recording.liveness import is_being_written

STILL_SECONDS = 2  # with no op, from which on a rank is taken to wait
_MOST_PLACES = 6
_LATENESS = 300  # seconds by which a file of another host may seem late

_ADVICE = (
    "Every rank of a group must call the same collectives, in the same order and with the same "
    "sizes. Look for a branch that depends on the rank or on its data, and for ranks that have "
    "different numbers of batches."
)


class _Stand(NamedTuple):
    """Where a rank is: in a collective that another has not matched, or else in none."""

    kind: str
    size: str
    frame: Frame | None
    fate: str = ""


def findings(peers: Peers) -> list[Finding]:
    ranks = peers.values()
    if any(r.part.harm or r.exchange.obeyed or r.part.status.ending == "stopped" for r in ranks):
        return []
    if any(rank.part.status.failure and not rank.exchange.error for rank in ranks):
        return []  # The others could only wait for the rank that raised.
    unmatched: dict[int, Call] = {}
    absent: set[int] = set()
    for group, calls in _by_group(peers).items():
        ahead, behind = _compare(group, calls, peers)
        waiting = [peers[number] for number in ahead if _has_stopped(peers[number])]
        if behind and all(peers[number].part.status.ending == "running" for number in behind):
            # The status of a killed rank may be older than its last calls.
            waiting = [rank for rank in waiting if not _got_past(rank, ahead[rank.number])]
        has_timed_out = any(rank.exchange.error == "timeout" for rank in waiting)
        if waiting and (has_timed_out or all(_has_stopped(peers[n]) for n in behind)):
            unmatched |= {rank.number: ahead[rank.number] for rank in waiting}
            absent.update(behind)
    is_waiting = any(peers[number].part.status.ending != "finished" for number in unmatched)
    return [_mismatch(peers, unmatched, absent)] if is_waiting else list(_lost(peers))


def _has_stopped(rank: Rank) -> bool:
    is_over = rank.part.status.ending == "finished" or bool(rank.exchange.error)
    return is_over or rank.exchange.still_for >= STILL_SECONDS


def _got_past(rank: Rank, call: Call) -> bool:
    """Whether it lost a peer only in a later step."""
    own = rank.exchange
    return own.error == "lost" and any(later.step > call.step for later in own.calls)


def _is_running(rank: Rank) -> bool:
    status, written = rank.part.status, rank.part.path / folder.STATUS
    if status.ending != "running" or status.host == socket.gethostname():
        return is_being_written(rank.part.path, status)
    # One that stands still says so again whenever the time has doubled.
    silence = time.time() - written.stat().st_mtime
    return not rank.exchange.still_for or silence < rank.exchange.still_for + _LATENESS


def _by_group(peers: Peers) -> dict[str, dict[int, dict[int, Call]]]:
    groups: dict[str, dict[int, dict[int, Call]]] = {}
    for rank in peers.values():
        for call in rank.exchange.calls:
            groups.setdefault(call.group, {}).setdefault(rank.number, {})[call.number] = call
    # Nothing tells whose sends a rank has taken, if it takes them from anyone.
    open_to_all = {g for g in groups if g.endswith(f"#{exchange.ANY_SOURCE}")}
    takers = {exchange.members(group)[0] for group in open_to_all}
    return {
        g: c for g, c in groups.items() if "#" not in g or exchange.members(g)[-1] not in takers
    }


def _compare(
    group: str, calls: dict[int, dict[int, Call]], peers: Peers
) -> tuple[dict[int, Call], list[int]]:
    """The first call of each rank that another has not matched, and the ranks that have none."""
    members = [
        number
        for number in exchange.members(group)
        if number in peers and peers[number].part.status.ending != "abandoned"
        if number in calls or not peers[number].exchange.has_more_groups
    ]
    first = 1 + min((max(calls.get(number, [0])) for number in members), default=0)
    kinds: dict[int, set[tuple[str, str]]] = {}
    for call in (call for own in calls.values() for call in own.values()):
        if call.kind not in exchange.PAIRED:
            kinds.setdefault(call.number, set()).add((call.kind, call.size))
    first = min([first, *(number for number, seen in kinds.items() if len(seen) > 1)])
    ahead = {
        number: calls[number][min(later)]
        for number in members
        if (later := [at for at in calls.get(number, ()) if at >= first])
    }
    return ahead, [number for number in members if number not in ahead]


def _mismatch(peers: Peers, unmatched: dict[int, Call], absent: set[int]) -> Finding:
    stands: dict[_Stand, list[int]] = {}
    for number in sorted(absent.union(unmatched)):
        stands.setdefault(_stand(peers[number], unmatched.get(number)), []).append(number)
    shown = sorted(stands.items(), key=lambda item: (not item[0].kind, len(item[1])))[:_MOST_PLACES]
    has_sizes = len({stand.kind for stand in stands}) < len({stand[:2] for stand in stands})
    sentences, clues = [], []
    for stand, numbers in shown:
        what = f"{stand.kind} of {stand.size}" if has_sizes and stand.size else stand.kind
        where = f" at {wording.place(stand.frame)}" if stand.frame else ""
        deed = f"stopped in {what}{where}" if what else stand.fate + where
        sentences.append(f"{in_words(numbers, begins_sentence=True)} {deed}.")
        if stand.frame:
            clues.append(Clue(stand.frame, f"{in_words(numbers)}: {what or 'in no collective'}"))
    if rest := len(stands) - len(shown):
        sentences.append(f"Others stopped in {rest:,} more places.")
    # A rank that is in no collective may only be slow, as when it writes a checkpoint.
    may_come = all(_is_running(peers[number]) for number in absent.union(unmatched))
    may_come &= any(not stand.kind for stand in stands)
    first = min(unmatched.values(), key=lambda call: call.step)
    file, line = clues[0].frame[:2] if clues else (None, None)
    severity: Literal["info", "warning"] = "info" if may_come else "warning"
    message = " ".join(sentences)
    return Finding(MISMATCH, severity, first.step, first.kind, message, _ADVICE, file, line, clues)


def _stand(rank: Rank, call: Call | None) -> _Stand:
    if call is not None:
        return _Stand(call.kind, call.size, call.frame)
    if rank.part.status.ending == "finished":
        steps = rank.part.status.steps
        return _Stand("", "", None, f"never called it, and finished after {steps:,} steps")
    if (at := rank.exchange.at) is None:
        return _Stand("", "", None, "had not called it")
    is_killed = rank.part.status.ending == "running" and not _is_running(rank)
    fate = "was killed while it stood still" if is_killed else "stood still"
    return _Stand("", "", at, f"had not called it, and {fate}")


def _lost(peers: Peers) -> Iterator[Finding]:
    bereft = [rank for rank in peers.values() if rank.exchange.error == "lost"]
    if not bereft or any(rank.exchange.error == "timeout" for rank in peers.values()):
        return
    call = next(iter(bereft[0].exchange.calls[-1:]), None)
    frame = call and call.frame
    where = f" in {call.kind} at {wording.place(frame)}" if call else ""
    who = in_words((rank.number for rank in bereft), begins_sentence=True)
    message = f"{who} lost the connection to a peer{where}."
    advice = "That is the effect of another rank's end, and no fault of its own."
    if silent := [n for n, rank in peers.items() if rank.part.status.ending == "running"]:
        message += f" {in_words(silent, begins_sentence=True)} stored no ending."
        advice += " A process that stores none was killed, as for lack of memory, or crashed."
    if len(peers) < bereft[0].part.status.world_size:
        advice += " If other machines recorded into folders of their own, copy their parts here."
    clues = [Clue(frame, "the connection was lost here")] if frame else []
    file, line = frame[:2] if frame else (None, None)
    step, name = (call.step, call.kind) if call else (0, "")
    yield Finding(LOST, "warning", step, name, message, advice, file, line, clues)
