"""Cuts the stream of ops into blocks, gives them their steps, and hands them to the sink."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from tdbg.capture import phases
from tdbg.capture.keeper import Keeper
from tdbg.capture.lineage import Lineage
from tdbg.capture.log import OpLog, Row, Value
from tdbg.capture.loops import Loops
from tdbg.capture.preceding import Preceding
from tdbg.capture.steps import StepFinder
from tdbg.model.columns import Columns, Leaves
from tdbg.model.conduct import Conduct
from tdbg.model.location import Stack
from tdbg.model.op import Stage

_MANY_BUFFERS = 10_000
_BLOCKS_WITH_VALUES = 3  # at each end of a step that has many


class Sink(Protocol):
    def add_block(self, block: Columns, pins: Collection[int]) -> None: ...
    def add_history(self, step: int, rows: Mapping[str, Row]) -> None: ...
    def add_source(self, path: str, is_user: bool) -> None: ...


@dataclass
class Closed:
    """A block that is over. It is stored once its summaries have been read from the device."""

    log: OpLog
    step: int
    stages: list[int]
    history: dict[str, Value | Row]
    conduct: Conduct
    preceding: dict[str, int]
    is_cut: bool  # for its size


class Timeline:
    __slots__ = ("__dict__", "log")  # The native logger reads it in place.

    def __init__(self, sink: Sink, keeper: Keeper, steps: StepFinder, loops: Loops) -> None:
        self.log = OpLog()
        self.history: dict[str, Value | Row] = {}
        self.conduct = Conduct()
        self.wants_census: Callable[[int], bool] = lambda step: False
        self.on_stored: Callable[[Columns, Conduct], None] = lambda block, conduct: None
        self.before_storing: Callable[[Closed], None] | None = None
        self.lineage = Lineage()
        self.first_serial = self.log.serial  # of the block in which training began
        self.step_count = 0
        self.loop_stack: Stack | None = None  # a stack in the training loop, during step 0
        self.setup_stack: Stack = ()  # and one outside it
        # The block and a stack at which step 0 was first cut in a forward pass, before training.
        self.long_pass: tuple[int, Stack] | None = None
        self._sink, self._keeper, self._steps, self._loops = sink, keeper, steps, loops
        self._recent: list[tuple[int, int]] = []  # (step, serial)
        self._pins: list[int] = []
        self._in_setup = True
        self._preceding = Preceding()
        keeper.begin_block(self.log.serial)

    @property
    def step(self) -> int:
        """The step of the open block, as far as can be told."""
        is_new = self._steps.looks_like_new_step(is_differentiable=bool(self.log.differentiable))
        return self._steps.number - (not is_new)

    @property
    def _stack_in_loop(self) -> Stack | None:
        return self.long_pass[1] if self.loop_stack is None and self.long_pass else self.loop_stack

    def snapshot(self) -> Columns:
        block = self.log.columns(self.step, self._stages(self.step, is_complete=False))
        block.preceding = self._preceding.stems(block.step)
        return block

    def close(self, step: int, *, is_cut: bool) -> Closed:
        """End the open block as a part of `step`, and open another."""
        self.conduct.differentiable = self.log.differentiable
        stages = self._stages(step, is_complete=True)
        if self.long_pass and self.long_pass[0] == self.log.serial:
            self._preceding.forget()  # The blocks so far may turn out to be setup.
        preceding = self._preceding.stems(step)
        closed = Closed(self.log, step, stages, self.history, self.conduct, preceding, is_cut)
        if closed.log.sites:
            self._preceding.add(closed.log, step, stages, is_cut=is_cut)
            self._recent.append((step, closed.log.serial))
            self.step_count = max(self.step_count, step + 1)
        self._in_setup = self._in_setup and self._stack_in_loop is None
        self.log, self.history, self.conduct = OpLog(), {}, Conduct()
        self._keeper.begin_block(self.log.serial)
        self.let_go_before(step - 1)
        return closed

    def store(self, closed: Closed, awaited: Sequence[int]) -> None:
        """`awaited` are the blocks in which harm may yet be found."""
        self.lineage.drop_cleaned(closed.log.memories)
        if closed.is_cut or len(closed.log.memories) > _MANY_BUFFERS:
            for memory in closed.log.memories:
                if memory.serial == closed.log.serial and not memory.is_weight:
                    memory.shrink()
        if closed.is_cut:
            self._keeper.copy_small(closed.log.serial)
        self.store_history(closed.step, closed.history)
        if closed.log.sites:
            if self.before_storing is not None:
                self.before_storing(closed)
            closed.log.memories.clear()  # Only the program keeps them alive now.
            # The first block shows where the data and the weights were made.
            self._pins = [self.first_serial, *awaited, *self.lineage.pins(closed.log, self._pins)]
            block = closed.log.columns(closed.step, closed.stages)
            block.preceding = closed.preceding
            self._sink.add_block(block, self._pins)
            closed.conduct.is_light |= closed.log.has_unread
            self.on_stored(block, closed.conduct)

    def store_history(self, step: int, history: Mapping[str, Value | Row]) -> None:
        if history:
            rows = {name: v.row if isinstance(v, Value) else v for name, v in history.items()}
            self._sink.add_history(step, rows)

    def restart(self) -> None:
        """Training begins in the open block or with `long_pass`. All before was its setup."""
        begun, self.long_pass = None if self._steps.number else self.long_pass, None
        self._steps.restart()
        if begun is None:
            self._preceding.forget()
        self._recent = [(0, serial) for _, serial in self._recent]
        self.first_serial, self.step_count = begun[0] if begun else self.log.serial, 0
        self.loop_stack, self._in_setup = None, begun is None

    def let_go_before(self, step: int) -> None:
        by_step: dict[int, list[tuple[int, int]]] = {}
        for entry in self._recent:
            if entry[0] >= step:
                by_step.setdefault(entry[0], []).append(entry)
        for blocks in by_step.values():
            del blocks[_BLOCKS_WITH_VALUES:-_BLOCKS_WITH_VALUES]
        self._recent = [entry for blocks in by_step.values() for entry in blocks]
        self._keeper.retain(self.recent_serials(), self._pins)

    def recent_serials(self) -> list[int]:
        """The blocks that keep their values, the latest first."""
        return [self.log.serial, *(serial for _, serial in reversed(self._recent))]

    def leaves(self, *, with_pinned: bool) -> list[Leaves]:
        serials = self.recent_serials() + (self._pins if with_pinned else [])
        return [self._keeper.leaves(serial) for serial in dict.fromkeys(serials)]

    def _stages(self, step: int, *, is_complete: bool) -> list[int]:
        log = self.log
        if step < self._steps.number and self._steps.is_training:
            return phases.as_tail(log)
        stages = phases.as_step(log, is_complete=is_complete)
        loop_stack = self._stack_in_loop
        if self._in_setup and loop_stack is None:
            return [int(Stage.SETUP)] * len(stages) if is_complete else stages
        is_in_loop: Callable[[Stack], bool] | None = None
        if self._in_setup and loop_stack:
            is_in_loop = self._loops.training_loop(loop_stack, self.setup_stack)
        if is_in_loop is not None:
            phases.mark_setup(log, stages, is_in_loop)
        return stages
