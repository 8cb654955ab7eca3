"""Checks the blocks of this process against its watchpoints, and acts on their hits."""

from __future__ import annotations

import functools
import time
from collections.abc import Collection, Iterable, Sequence
from typing import Protocol

import numpy as np

from tdbg.analysis.replaying.runners import runner_of
from tdbg.capture.recorder import Recorder
from tdbg.errors import UsageError
from tdbg.model.columns import Columns
from tdbg.model.hits import Halt, Hit
from tdbg.notices import say
from tdbg.session.watching.elements import Elements
from tdbg.sinks.file import FileSink
from tdbg.watching import given, telling
from tdbg.watching.final import FinalWeights
from tdbg.watching.ledger import Ledger
from tdbg.watching.sheets import Sheet, Sheets
from tdbg.watching.watchpoint import MOST_WATCHPOINTS, Fields, Watchpoint, of_fields

_STEPS_TO_MATCH = 2  # after which a pattern with no match is mentioned
_MOST_DELETED = 20
_WRITING_SHARE = 0.01  # of the time, for writing tallies while the program runs


class Host(Protocol):
    """What a watcher asks of its session."""

    @property
    def has_part(self) -> bool: ...

    def pause_at(self, halt: Halt) -> bool:
        """Says whether there is a prompt to pause for."""

    def stop_at(self, halt: Halt) -> None: ...


class Watcher:
    """Its callers hold the recorder's lock.

    A block is checked once it is over. A watchpoint that stops also sees it before each update.
    """

    def __init__(self, recorder: Recorder, sink: FileSink, host: Host) -> None:
        self._recorder, self._sink, self._host = recorder, sink, host
        self._ledgers: list[Ledger] = []
        self._deleted: list[Ledger] = []
        self._of_prompt: set[int] = set()  # They pause a program, but never end it.
        self._mentioned: set[int] = set()
        self._last_number = 0
        self._sheets = Sheets(recorder.buffers)
        self._final = FinalWeights(recorder.buffers)
        self._elements = Elements(recorder, sink.status)
        self._first_serial = recorder.timeline.first_serial
        self._rates: dict[int, set[float | None]] = {}  # of the latest steps' updates
        self._halts: list[Halt] = []
        self._has_first_hit = self._is_checking = self._has_changed = self._has_ended = False
        self._write_after = 0.0

    @property
    def wants_summaries(self) -> bool:
        """Light mode has those of weights and gradients."""
        kinds = {ledger.watchpoint.selection.kind for ledger in self._ledgers}
        return not kinds <= {"weight", "gradient", "loss"}

    def begin(self, of_options: Iterable[Fields], of_python: Sequence[Watchpoint]) -> None:
        self.add([*map(of_fields, of_options), *of_python])

    def add(self, watchpoints: Sequence[Watchpoint], *, is_of_prompt: bool = False) -> list[int]:
        """Gives their numbers. One that is there already is not added again."""
        known = [ledger.watchpoint for ledger in self._ledgers]
        new = given.distinct(each for each in watchpoints if each not in known)
        if len(known) + len(new) > MOST_WATCHPOINTS:
            raise UsageError(f"there can be {MOST_WATCHPOINTS} watchpoints at most.")
        for watchpoint in new:
            self._last_number += 1
            self._ledgers.append(Ledger(self._last_number, watchpoint))
            if is_of_prompt:
                self._of_prompt.add(self._last_number)
        self._has_changed = True
        return [each.tally.number for each in self._ledgers if each.watchpoint in watchpoints]

    def delete(self, numbers: Collection[int]) -> None:
        for ledger in self._ledgers:
            ledger.tally.is_deleted = ledger.tally.number in numbers
        self._deleted += [e for e in self._ledgers if e.tally.is_deleted and e.tally.hits]
        del self._deleted[:-_MOST_DELETED]
        self._ledgers = [ledger for ledger in self._ledgers if not ledger.tally.is_deleted]
        self._halts = [halt for halt in self._halts if halt.watchpoint not in numbers]
        self._has_changed = True
        if not self._ledgers:
            self._elements.release()
            self._final = FinalWeights(self._recorder.buffers)  # It will miss the next steps.

    def on_block(self, block: Columns, *, is_recorded: bool) -> None:
        """The sink has just been given it. This may be no moment to stop, so that must wait."""
        self._check(block, self._ledgers, is_open=False)
        if self._has_first_hit and is_recorded and not self._halts:
            self._sink.keep_evidence(self._recorder.keeper.leaves(block.serial))
        self._has_first_hit = False
        for tally in (ledger.tally for ledger in self._ledgers):
            is_due = bool(tally.steps) and tally.steps[1] - tally.steps[0] >= _STEPS_TO_MATCH
            if is_due and tally.number not in self._mentioned:
                self._mentioned.add(tally.number)
                for text in telling.mismatches(tally):
                    say(f"watchpoint {tally.number}, so far: {text}")

    def before_update(self) -> None:
        self._note_rates()
        # On a device, the last step's weights are gone by the time that this block is read.
        early = [
            e for e in self._ledgers if e.watchpoint.stops or e.watchpoint.needs_previous_values
        ]
        if early:
            self._check(self._recorder.timeline.snapshot(), early, is_open=True, is_early=True)
        self.act()

    def catch_up(self) -> None:
        """The block in progress may never be over, as on harm or an exception."""
        self._recorder.settle_quietly()
        if self._ledgers and self._recorder.log.sites:
            self._check(self._recorder.timeline.snapshot(), self._ledgers, is_open=True)

    def conclude(self) -> None:
        """The program will take no further step."""
        self.catch_up()
        if self._has_ended or self._is_checking or not self._ledgers:
            return
        self._has_ended = True
        if (sheet := self._final.sheet(self._elements.read, self._rate_in)) is not None:
            self._check_sheet(sheet, self._ledgers, is_open=True, is_early=False)

    def act(self) -> None:
        """Pause or stop for a hit, if one asks for that."""
        if self._halts and not self._is_checking:
            self.pause()
            halts, self._halts = self._halts, []
            if final := [halt for halt in halts if halt.watchpoint not in self._of_prompt]:
                self._host.stop_at(final[0])

    def pause(self) -> None:
        if self._halts and self._host.pause_at(self._halts[0]):
            self._halts = []

    def write(self, is_routine: bool) -> None:
        began = time.monotonic()
        if self._has_changed and not (is_routine and began < self._write_after):
            self._has_changed = False
            ledgers = sorted(self._ledgers + self._deleted, key=lambda each: each.tally.number)
            self._sink.set_tallies([ledger.tally for ledger in ledgers])
            self._write_after = began + (time.monotonic() - began) / _WRITING_SHARE

    def release(self) -> None:
        self._elements.release()

    def _note_rates(self) -> None:
        timeline = self._recorder.timeline
        step, turns = timeline.step, timeline.conduct.turns
        self._rates = {at: rates for at, rates in self._rates.items() if step - 2 <= at <= step}
        rates = self._rates.setdefault(step, set())
        if len(rates) < 2:
            rates.update([self._recorder.learning_rate, *(turn.rate for turn in turns[-1:])])

    def _rate_in(self, step: int) -> float | None:
        """None if optimizers or their groups differ, as a weight may be in any of them."""
        rates = self._rates.get(step, ())
        return next(iter(rates)) if len(rates) == 1 else None

    def _check(
        self, block: Columns, ledgers: Iterable[Ledger], *, is_open: bool, is_early: bool = False
    ) -> None:
        if self._is_checking or not (self._ledgers and self._host.has_part):
            return
        self._follow_restart(block)
        self._elements.begin(block)
        sheet = self._sheets.open(block, self._elements.read, self._rate_in(block.step - 1))
        self._final.see(sheet)
        self._check_sheet(sheet, ledgers, is_open=is_open, is_early=is_early)
        if not is_open:
            self._sheets.close(sheet)

    def _check_sheet(
        self, sheet: Sheet, ledgers: Iterable[Ledger], *, is_open: bool, is_early: bool
    ) -> None:
        self._is_checking = self._has_changed = True
        try:
            with np.errstate(all="ignore"):  # The program may have set NumPy to raise.
                for ledger in list(ledgers):
                    self._check_one(ledger, sheet, is_open, is_early)
        finally:
            self._is_checking = False
            self._elements.end(sheet.block, is_closed=not is_open)

    def _check_one(self, ledger: Ledger, sheet: Sheet, is_open: bool, is_early: bool) -> None:
        tally, status = ledger.tally, self._sink.status
        had_hits, had_error = tally.hits, tally.error
        check = functools.partial(ledger.check, sheet, is_open=is_open)
        hit: Hit | None
        if ledger.watchpoint.function is None:
            hit = check()
        else:  # The function's own ops are none of the program's.
            hit = runner_of(status.framework).prepared(status.threads, check)
        if tally.error and not had_error:
            say(f"watchpoint {tally.number}: {tally.error.rstrip('.')}. The run goes on.")
        if hit is None:
            return
        self._has_first_hit |= not had_hits
        if ledger.watchpoint.stops:
            self._halts.append(Halt(tally.number, hit, is_early))
        else:
            say(telling.in_one_line(tally.number, hit, status.rank))

    def _follow_restart(self, block: Columns) -> None:
        first_serial = self._recorder.timeline.first_serial
        if block.serial >= first_serial != self._first_serial:
            self._first_serial, self._sheets = first_serial, Sheets(self._recorder.buffers)
            for ledger in self._ledgers:
                ledger.take_as_setup()
