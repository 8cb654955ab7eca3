"""One rank speaks for the job, once the others have said what they know."""

from __future__ import annotations

import contextlib
import socket
import time
from pathlib import Path

from tdbg.notices import say
from tdbg.recording import folder, segment, signals, status
from tdbg.recording.liveness import is_alive

_POLL_SECONDS = 0.1
_SECONDS_TO_ANSWER = 15
_SECONDS_TO_SAVE = 180  # for a rank that has begun


def wait_for_ranks(recording: Path, job: str, *, is_stopping: bool) -> None:
    """A launcher kills the other ranks when the first one ends, so all must have saved by then."""
    started = time.monotonic()
    waiting = folder.parts(recording)
    while True:
        states = {part: _saving(part, job) for part in waiting}
        waiting = [part for part, state in states.items() if state != "done"]
        is_under_way = "begun" in states.values()
        patience = _SECONDS_TO_SAVE if is_under_way else _SECONDS_TO_ANSWER
        if not waiting or time.monotonic() - started > patience:
            return
        if not (is_stopping or is_under_way) and _is_traced(recording, job):
            return
        time.sleep(_POLL_SECONDS)


def wait_for_report(recording: Path, job: str) -> bool:
    deadline = time.monotonic() + _SECONDS_TO_SAVE + _SECONDS_TO_ANSWER
    while not signals.is_given(signals.told(recording, job)):
        if time.monotonic() > deadline or not recording.is_dir():
            return False
        time.sleep(_POLL_SECONDS)
    return True


def announce_findings(recording: Path) -> None:
    """A job may run for days, or hang for ever."""
    from tdbg.analysis import wording
    from tdbg.analysis.ranks import findings

    with contextlib.suppress(Exception):  # The report makes them anew, and says what is wrong.
        for each in findings.of_recording(recording):
            if each.severity == "warning" and signals.claim(recording, each.kind):
                place = f" at {wording.place(each.clues[0].frame)}" if each.clues else ""
                say(f"warning: {each.kind}{place}: {each.message}")


def _saving(part: Path, job: str) -> str:
    try:
        known = status.read_status(part / folder.STATUS)
    except (OSError, segment.Damaged, *segment.MALFORMED):
        return "done"
    if known.exchange is None or known.exchange.job != job or known.ending == "abandoned":
        return "done"
    is_gone = known.host == socket.gethostname() and not is_alive(known.pid, part / folder.STATUS)
    return "done" if is_gone else known.exchange.saving


def _is_traced(recording: Path, job: str) -> bool:
    """Ranks that keep going say nothing unless they have given a non-finite value."""
    from tdbg.analysis.ranks import origin, peers
    from tdbg.recording.part import Part

    parts = [Part(part, lazily=True) for part in folder.parts(recording)]
    own = (part for part in parts if part.status.exchange and part.status.exchange.job == job)
    *_, ranks = {}, *peers.by_launch(own)  # the latest launch, if there is one
    arrivals = {rank.exchange.arrival for rank in ranks.values()} - {None}
    routes = (origin.route(arrival, ranks) for arrival in arrivals)
    return all(legs and legs[-1].sent.source is None for legs in routes)
