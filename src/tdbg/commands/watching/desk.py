"""The watchpoints that a prompt knows: the run's own, and those that were set at the prompt.

A paused program keeps its watchpoints itself. A recording is never changed, so what is set or
checked on one lasts only as long as the prompt.
"""

from __future__ import annotations

import functools
import re
import weakref
from collections.abc import Sequence
from dataclasses import replace

from tdbg.commands.cursor import Cursor, TensorFilter
from tdbg.commands.live.cursor import LiveCursor
from tdbg.control.channel import Message
from tdbg.errors import UsageError
from tdbg.model.graph import Tensor
from tdbg.model.hits import Tally
from tdbg.watching import given, syntax
from tdbg.watching.ledger import Ledger
from tdbg.watching.recheck import Recheck
from tdbg.watching.watchpoint import MOST_WATCHPOINTS, Fields, Function, Watchpoint, of_stored


class Desk:
    def __init__(self) -> None:
        self._own: dict[int, Tally] = {}
        self._deleted: set[int] = set()
        self._rechecked: dict[int, Tally] = {}
        self._ranks: dict[int, str | None] = {}  # where each was last checked at the prompt
        self._checked_at: object = None  # the reading of the run that `_rechecked` is of

    def tallies(self, cursor: Cursor) -> list[Tally]:
        """Each with its latest check: the run's, or a recheck."""
        if self._checked_at is not _moment(cursor):
            self._rechecked, self._checked_at = {}, _moment(cursor)
        known = [self._rechecked.get(each.number, each) for each in cursor.job.tallies]
        return [t for t in (*known, *self._own.values()) if t.number not in self._deleted]

    def lone_rank(self, tally: Tally) -> str | None:
        """The one rank of several that its latest check covered."""
        is_ours = tally.number in self._own or tally.number in self._rechecked
        return self._ranks[tally.number] if is_ours else None

    def active(self, cursor: Cursor, number: int | None = None) -> list[Tally]:
        found = [t for t in self.tallies(cursor) if not t.is_deleted and number in (None, t.number)]
        if number is not None and not found:
            raise UsageError(f"there is no watchpoint {number}. `watch` lists them.")
        return found

    def add(self, cursor: Cursor, line: str) -> list[int]:
        """Gives their numbers. On a recording they are checked at once."""
        watchpoints = self._read(cursor, line)
        if (paused := _paused(cursor)) is not None:
            reply = paused.program.ask(Message("watch", {"new": [w.fields for w in watchpoints]}))
            paused.part.forget_tallies()
            return list(reply.fields["numbers"])
        active = self.active(cursor)
        new = [each for each in watchpoints if all(each.fields != t.fields for t in active)]
        if len(active) + len(new) > MOST_WATCHPOINTS:
            raise UsageError(f"there can be {MOST_WATCHPOINTS} watchpoints at most.")
        last = max([0, *self._own, *(tally.number for tally in cursor.job.tallies)])
        ledgers = [Ledger(number, each) for number, each in enumerate(new, last + 1)]
        self._check(cursor, ledgers, None)
        self._own |= {ledger.tally.number: ledger.tally for ledger in ledgers}
        wanted = [each.fields for each in watchpoints]
        return [tally.number for tally in self.active(cursor) if tally.fields in wanted]

    def delete(self, cursor: Cursor, number: int | None) -> None:
        numbers = [tally.number for tally in self.active(cursor, number)]
        if (paused := _paused(cursor)) is not None:
            paused.program.ask(Message("unwatch", {"numbers": numbers}))
            paused.part.forget_tallies()
            self._rechecked = {n: t for n, t in self._rechecked.items() if n not in numbers}
        else:
            self._deleted.update(numbers)

    def recheck(
        self, cursor: Cursor, number: int | None, step: int | None
    ) -> tuple[list[int], list[str]]:
        """Gives the numbers of those that it has checked, and why it could not check the others."""
        ledgers, notes = [], []
        for tally in self.active(cursor, number):
            try:
                ledgers.append(Ledger(tally.number, self._watchpoint(cursor, tally.fields)))
            except UsageError as error:
                notes.append(f"Watchpoint {tally.number} was not checked again: {error}")
        self._check(cursor, ledgers, step)
        for tally in (ledger.tally for ledger in ledgers):
            (self._own if tally.number in self._own else self._rechecked)[tally.number] = tally
        return [ledger.tally.number for ledger in ledgers], notes

    def _check(self, cursor: Cursor, ledgers: Sequence[Ledger], step: int | None) -> None:
        if not ledgers:
            return
        part, track = cursor.part, functools.partial(cursor.progress.track, "checking steps")
        Recheck(part, cursor.values, has_ended=_has_ended(cursor)).run(ledgers, step, track)
        for tally in (ledger.tally for ledger in ledgers):
            self._ranks[tally.number] = cursor.rank
            for streak in tally.streaks.values():
                streak.rank = part.status.rank

    def _read(self, cursor: Cursor, line: str) -> list[Watchpoint]:
        if re.split(r"[\s,;]", line)[0] not in cursor.registry.filters:
            return given.read_line(line) if cursor.is_confined else given.read(line)
        fields = syntax.fields_of(line)
        return [self._watchpoint(cursor, {"function": fields.pop("condition"), **fields})]

    @staticmethod
    def _watchpoint(cursor: Cursor, stored: Fields) -> Watchpoint:
        def find(name: str) -> Function:
            if (test := cursor.registry.filters.get(name)) is None:
                raise UsageError(f"{name} is a function of the program, and no tensor filter.")
            return functools.partial(_passes, cursor, test)

        return of_stored(stored, find)


_desks: weakref.WeakKeyDictionary[Cursor, Desk] = weakref.WeakKeyDictionary()


def desk_of(cursor: Cursor) -> Desk:
    return _desks.setdefault(cursor, Desk())


def is_steering(cursor: Cursor) -> bool:
    return isinstance(cursor, LiveCursor) and cursor.pause is not None


def narrowed(tally: Tally, tensor: str | None, step: int | None) -> Tally:
    """With only this tensor's entries, and those that take in this step."""
    streaks = {
        name: streak
        for name, streak in tally.streaks.items()
        if tensor in (None, name) and (step is None or streak.covers(step))
    }
    gaps = {
        name: gap
        for name, gap in tally.gaps.items()
        if tensor in (None, name) and (step is None or gap.first_step <= step <= gap.last_step)
    }
    return replace(tally, streaks=streaks, gaps=gaps)


def _has_ended(cursor: Cursor) -> bool:
    """A program may be paused by the weights that it ends with."""
    halt = cursor.pause.halt if isinstance(cursor, LiveCursor) and cursor.pause else None
    return cursor.part.status.ending != "running" or bool(halt and halt.hit.is_final)


def _passes(cursor: Cursor, test: TensorFilter, tensor: Tensor, read: object) -> bool:
    with cursor.visiting(tensor.node.block.step):
        return test(cursor, cursor.tensor(tensor.name))


def _paused(cursor: Cursor) -> LiveCursor | None:
    if not isinstance(cursor, LiveCursor) or not cursor.is_steerable:
        return None
    cursor.paused()
    return cursor


def _moment(cursor: Cursor) -> object:
    return (isinstance(cursor, LiveCursor) and cursor.pause) or cursor.job
