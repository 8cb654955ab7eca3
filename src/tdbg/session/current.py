"""The session of this process. It has one at a time, as ops can go to only one recording."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from tdbg.errors import Harm
from tdbg.session import closing
from tdbg.session.contest import Contest
from tdbg.session.plan import Plan
from tdbg.session.session import Session

if TYPE_CHECKING:
    from tdbg.watching.watchpoint import Watchpoint

_contest: Contest | None = None
_suspended: list[Plan | None] = []  # what each `instead` in progress gives way to at its end
_owes_status = False
# The parent's sessions, in a forked child. Freeing their GPU memory there can abort the process.
_inherited: list[Contest | None] = []
# Set before any session began, as in a script that has yet to import its framework.
_early_watchpoints: collections.deque[Watchpoint] = collections.deque(maxlen=100)


def session() -> Session | None:
    """The latest session, which may be over."""
    return None if _contest is None else _contest.leader


def owes_status() -> bool:
    """Whether this process found harm or stopped at a watchpoint, even if that was not saved."""
    return _owes_status or (_contest is not None and _contest.leader.owes_status)


def watch(watchpoints: list[Watchpoint]) -> None:
    """Add to the recording in progress. With none, they wait for the next."""
    if (running := _running()) is not None:
        running.watch(watchpoints)
    else:
        _early_watchpoints.extend(watchpoints)


def start(plan: Plan) -> None:
    """Record the rest of the process, apart from the blocks of `instead`."""
    if _suspended:
        _suspended[0] = plan
    else:
        _begin(plan, look_back=False)


@contextlib.contextmanager
def instead(plan: Plan) -> Iterator[None]:
    """Record a block. A recording in progress is suspended, and goes on in a new part."""
    if (outer := _running()) is not None:
        outer.finish(None)
    _suspended.append(outer.plan if outer and not outer.has_had_last_word else None)
    _begin(plan, look_back=True)
    error: BaseException | None = None
    try:
        yield
    except BaseException as raised:
        error = raised
        raise
    finally:
        try:
            _end_block(error)
        finally:
            del error  # Its traceback holds this frame.
            if (resumed := _suspended.pop()) is not None:
                _begin(resumed, look_back=True)


def _end_block(error: BaseException | None) -> None:
    # After a fork or an inner block, this is not the session that the block began with.
    assert _contest is not None
    latest = _contest.leader
    is_told = latest.is_over or isinstance(error, Harm)
    try:
        latest.finish(error)
    finally:
        if latest.plan.role == "main":
            closing.close(latest.plan.recording, quietly=is_told or latest.has_had_last_word)


def _running() -> Session | None:
    return None if _contest is None or _contest.leader.is_over else _contest.leader


def _begin(plan: Plan, *, look_back: bool) -> None:
    global _contest, _owes_status
    _owes_status = owes_status()
    plan.watchpoints.extend(_early_watchpoints)
    _early_watchpoints.clear()
    _contest = Contest(plan, look_back=look_back)
    _contest.start()


def _in_forked_child(plan: Plan) -> Plan:
    return dataclasses.replace(plan, role=plan.role_after_fork)


def _restart_after_fork() -> None:
    _suspended[:] = [plan and _in_forked_child(plan) for plan in _suspended]
    if (parents := _running()) is not None:
        _inherited.append(_contest)
        parents.leave()
        _begin(_in_forked_child(parents.plan), look_back=False)


if hasattr(os, "register_at_fork"):  # A recording can be read on Windows too.
    os.register_at_fork(after_in_child=_restart_after_fork)
