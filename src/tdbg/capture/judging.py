"""The order in which summaries are read, light blocks replayed, harm judged and blocks stored."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from typing import Protocol

from tdbg.capture.judge import Hit, Judge, Loss, Watched
from tdbg.capture.ledger import Ledger
from tdbg.capture.light import Light
from tdbg.capture.log import OpLog, Value
from tdbg.capture.results import Results
from tdbg.capture.timeline import Closed, Timeline
from tdbg.model.location import Stack
from tdbg.model.outcome import Concern, Harmed


class Evidence(Protocol):
    """What judging asks of a framework."""

    def state(self) -> Sequence[Watched]:
        """The weights, buffers and optimizer state that the program has now."""

    def leaf_gradients(self) -> Mapping[str, Value]:
        """The gradients of the last backward pass, in a program with no optimizer object."""

    def has_optimizer(self, apart_from: Set[int] = ...) -> bool: ...

    def forget_freed(self) -> None:
        """Let go of the `Memory` of each buffer that is gone."""

    def has_unread_summaries(self) -> bool: ...

    def read_summaries(self) -> None:
        """Wait for the devices, and fill in the summaries that they made."""


class Audience(Protocol):
    def on_harm(self, harm: Harmed) -> None: ...

    def on_concern(self, concern: Concern) -> None: ...


class Checkpoints(Protocol):
    """The moments at which a watchpoint can stop the program."""

    def before_update(self) -> None: ...

    def act(self) -> None:
        """A block has ended."""


class Peers(Protocol):
    """The other ranks of the job, which may need to know what this one gave them."""

    def before_update(self, *, is_excused: bool) -> None:
        """The open block's summaries have been read, and show no harm."""

    def on_stored(self, serial: int) -> None: ...

    def act(self) -> None:
        """This is a good moment to stop the program."""


class Judging:
    """Its callers hold the recorder's lock. The audience may raise `Harm` from any method."""

    def __init__(
        self, adapter: Evidence, audience: Audience, timeline: Timeline, ledger: Ledger
    ) -> None:
        self.judge = Judge()
        self.light: Light | None = None
        self.checkpoints: Checkpoints | None = None
        self.peers: Peers | None = None
        self.found_harm = self.has_updated = False
        self.withholds_update = False  # The new weights are not the program's until they pass.
        self.outputs: list[Value] = []  # of a model that may turn out never to train
        self.running_pass: list[int] = []  # the block in which it began, if there is one
        self._adapter, self._audience = adapter, audience
        self._timeline, self._ledger = timeline, ledger
        self._unread: tuple[Closed, list[Loss], list[Value]] | None = None
        self._is_held = False  # whether that one waits for the end of an update
        self._concerns: set[str] = set()
        self._caught_up = -1  # the last open block that was replayed

    @property
    def _log(self) -> OpLog:
        return self._timeline.log

    def before_update(
        self, stack: Stack, gradients: Mapping[str, Value], *, is_excused: bool
    ) -> None:
        self._judge_gradients(stack, gradients, is_excused=is_excused)
        if self.checkpoints is not None:
            self.checkpoints.before_update()
        if self.peers is not None:
            self.peers.before_update(is_excused=is_excused)

    def after_update(self, stack: Stack) -> None:
        if not self._adapter.has_unread_summaries():
            self.settle()
            self.check(stack)
        elif self._is_held:
            self._store()

    def close_block(self, step: int, stack: Stack, *, ends_step: bool, is_last: bool) -> None:
        judge, adapter = self.judge, self._adapter
        if self.outputs:
            self.judge_outputs(stack)
        is_final = is_last or not adapter.has_optimizer()
        if ends_step and is_final and judge.losses and not self.has_updated:
            # Nothing shows that this program would skip a bad batch.
            self.settle()
            gradients, log = adapter.leaf_gradients(), self._log
            if not (log.suspects and any(map(Results(log).is_handled, gradients.values()))):
                self._judge_gradients(stack, gradients, is_excused=False)
            self.has_updated = False
        if is_last or self._unread or not adapter.has_unread_summaries():
            self.settle()
            self.check(stack)
            judge.shed_losses()
        judge.shed_names(self._log)
        closed = self._timeline.close(step, is_cut=not ends_step)
        self._unread = closed, judge.losses if ends_step else [], judge.evaluated
        judge.losses, judge.evaluated = [] if ends_step else judge.losses, []
        # A light block waits until the next update, which may show that it has to be replayed.
        if is_last or not (adapter.has_unread_summaries() or closed.log.has_unread):
            self.settle()
        if self.checkpoints is not None:
            self.checkpoints.act()
        if self.peers is not None and not is_last:
            self.peers.act()

    def catch_up(self, *, is_alarmed: bool = False) -> None:
        """Make the summaries that the open block and the one before it left out."""
        timeline, blocks = self._timeline, []
        if self._unread and (closed := self._unread[0]).log.has_unread:
            blocks.append((closed.log, closed.log.columns(closed.step, closed.stages)))
        if self._log.has_unread and self._log.serial != self._caught_up:
            blocks.append((self._log, timeline.snapshot()))
        if blocks and self.light is not None and not self.found_harm:
            self._caught_up = self._log.serial
            self._adapter.read_summaries()
            self.light.catch_up(blocks, is_alarmed=is_alarmed)

    def settle(self, *, may_replay: bool = True, may_hold: bool = False) -> None:
        self._adapter.read_summaries()
        previous = None if self._unread is None else self._unread[0].log
        if self.light is not None and may_replay:
            is_bad_update = self._is_held and bool(self._log.flagged)
            if is_bad_update or self.light.is_in_doubt(self._log, previous):
                self.catch_up(is_alarmed=True)
        if previous is not None:
            self._timeline.lineage.trace(previous)
            self._is_held = may_hold
            if not may_hold:
                self._store()
        if self.light is not None:
            self.light.mark_late_leaves(self._log)
        self._timeline.lineage.trace(self._log)

    def _store(self) -> None:
        if self._unread is None:
            return
        (closed, losses, evaluated), self._unread, self._is_held = self._unread, None, False
        concerns = self.judge.concerns(closed.log, losses, evaluated)
        if self.light is not None:
            self.light.note_stored(closed.log, closed.step)
        self._adapter.forget_freed()
        # A loss is judged at the update, which a long backward pass puts many blocks later.
        awaited = [loss.serial for loss in self.judge.losses if loss.is_bad][:1]
        self._timeline.store(closed, awaited + self.running_pass)
        if self.peers is not None:
            self.peers.on_stored(closed.log.serial)
        else:
            self._ledger.given.clear()
        for concern in concerns:
            if concern.kind not in self._concerns and not self.found_harm:
                self._concerns.add(concern.kind)
                self._audience.on_concern(concern)

    def _judge_gradients(
        self, stack: Stack, gradients: Mapping[str, Value], *, is_excused: bool
    ) -> None:
        log = self._log
        for name, value in gradients.items():
            log.named[name] = self._timeline.history[name] = value
            if (weight := log.named.get(name.removesuffix(".grad"))) is not None:
                self._timeline.history[name.removesuffix(".grad")] = weight
        self._adapter.read_summaries()
        # A loss scaler's overflow is not worth a replay.
        may_replay = not is_excused or any(loss.is_bad for loss in self.judge.losses)
        # The step before is stored after the update, which may overflow and call for its replay,
        # and which gives a device some work meanwhile. But a watchpoint needs that step now.
        self.settle(may_replay=may_replay, may_hold=not is_excused and self.checkpoints is None)
        hit = self.judge.applied_loss(log, gradients)
        if hit is None and not is_excused:
            hit = self.judge.applied_gradient(log, gradients)
        self.check(stack, hit)
        self.has_updated = True

    def judge_outputs(self, stack: Stack) -> None:
        outputs, self.outputs = self.outputs, []
        self.settle()
        self.check(stack, self.judge.bad_output(self._log, outputs))

    def check(self, stack: Stack, hit: Hit | None = None) -> None:
        """Stop at `hit`, or at any weight, buffer or optimizer state that has turned bad."""
        if self.found_harm or not (hit or self._log.suspects or self._log.unread_weights):
            return
        state = self._adapter.state()
        self._log.unread_weights.clear()
        self.settle()
        damaged = self.judge.damaged(self._log, state)
        if (hit := hit or next(iter(damaged), None)) is not None:
            self.catch_up(is_alarmed=True)
            self.settle()
            self.found_harm = True
            names = [] if self.withholds_update else [item.name for item in damaged]
            step = self._timeline.step
            self._audience.on_harm(
                Harmed(hit.kind, hit.name, hit.tensor, step, hit.stack or stack, names)
            )
