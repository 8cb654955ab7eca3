"""Our account of the program's storages in the open block: their values, summaries and leaves."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, cast

from tdbg.capture import tiling
from tdbg.capture.log import MOST_VIEWS, Memory, Row, Value
from tdbg.capture.recorder import Recorder
from tdbg.frameworks.torch.buffers import Plan, address
from tdbg.frameworks.torch.gpu.devices import DeviceSummaries
from tdbg.frameworks.torch.memories import Memories, OnStorages
from tdbg.model.layout import Layout
from tdbg.model.location import Stack
from tdbg.model.op import Kind
from tdbg.model.summary import FINITE_PREFIX, NO_ROW

SMALL_BYTES = 256 * 1024  # a tensor that is cheap to summarise and keep, needed or not
_EAGER_BYTES = 64 * 10**6  # the most that is copied in case NumPy or a kernel writes it

# Logs a node that is no op: its kind, its inputs, another place that it concerns, and facts on it.
AddNode = Callable[[Kind, Sequence[Value], Stack, dict[str, Any] | None], None]


def is_exposed(memory: Memory, storage: Any) -> bool:
    """Whether code that we cannot see may write it. Sharing it with NumPy fixes its size."""
    return bool(memory.exposed_at) or not storage.resizable()


class Storages:
    def __init__(self, recorder: Recorder, add_node: AddNode) -> None:
        self.devices = DeviceSummaries(recorder.keeper)
        self.memories: Memories = OnStorages()
        self.first_serial = recorder.log.serial
        self.add_node = add_node
        self._timeline, self._keeper = recorder.timeline, recorder.keeper
        self._steps = recorder.steps
        self._last_read: tuple[Value | None, int] = None, 0  # and how many nodes its block had then

    def memory_of(self, storage: Any) -> Memory:
        """A storage's state, brought into the open block."""
        log = self._timeline.log
        memory = self.memories.find(storage)
        if memory is None or memory.serial < self.first_serial:
            memory = log.add_memory()
            self.memories.assign(storage, memory)
        elif memory.serial != log.serial:
            memory.enter_block(log.serial, len(log.memories))
            log.memories.append(memory)
        return memory

    def row(self, storage: Any, layout: Plan, is_fresh: bool = False) -> Row:
        """The summary of what it holds now. `is_fresh` says that an op has just written that."""
        if layout.summarize is None:
            return self.devices.start(storage, layout, is_fresh)
        start = address(storage, layout)
        return layout.summarize(start) if start or not layout.count else NO_ROW

    def set_row(self, value: Value, row: Row) -> None:
        value.row = row
        if type(row) is bytearray and row == NO_ROW:
            self.devices.watch(self._timeline.log, value)
        elif value.is_nonfinite:
            self._timeline.log.flagged.append(value)

    def new_value(self, memory: Memory, layout: Layout, row: Row) -> Value:
        value = self._timeline.log.add_value(memory, layout, row, row is not NO_ROW)
        if type(row) is not bytes or not row.startswith(FINITE_PREFIX):
            self.set_row(value, row)
        return value

    def new_write(
        self, memory: Memory, layout: Plan, row: Row, stack: Stack, is_written: bool
    ) -> Value:
        """`is_written` says that the memory had content before."""
        if is_written:
            memory.overwrite(layout)
            if layout.summarize is None:
                memory.exposed_at = ()  # The summaries from when it was exposed are out of date.
                if self._steps.anchor is not None:
                    self.wrote_after_update(memory)
        value = self.new_value(memory, layout, row)
        memory.add_write(value)
        memory.last_write, memory.written_in = stack, self._timeline.log.serial
        return value

    def wrote_after_update(self, memory: Memory) -> None:
        """On a device. A lasting tensor can be judged only while this block is open."""
        self.devices.is_urgent |= memory.last_written is not None

    def derive(self, memory: Memory, layout: Plan, *, may_join: bool = False) -> Value:
        """A value for memory that no op of this block gave in this layout."""
        sources: list[Value] = []
        is_covered = False
        for write in reversed(memory.writes()):
            if write.layout.overlaps(layout):
                sources.insert(0, write)
                if is_covered := write.layout.covers(layout):
                    break
        sites = self._timeline.log.sites
        if not is_covered and all(sites[source.node].kind is Kind.LEAF for source in sources):
            sources = []
        row = None
        if (
            may_join
            and layout.nbytes > SMALL_BYTES
            and tiling.is_tiled(layout, sources[is_covered:])
        ):
            sources, is_covered = sources[is_covered:], True
            row = tiling.joined_row(sources) if all(s.backed for s in sources) else None
        value = self.new_value(memory, layout, row or NO_ROW)
        value.backed = is_covered and all(source.backed for source in sources)
        is_within_one = is_covered and len(sources) == 1 and not layout.covers(sources[0].layout)
        if layout.dense and len(writes := memory.writes()) > 1:
            writes[:] = [write for write in writes if not layout.covers(write.layout)]
        # Or each row of a data set would be compared with all that the block has read before it.
        if (sources and not is_within_one) or len(memory.writes()) < MOST_VIEWS:
            memory.add_write(value)
        facts = None if sources or memory.is_weight else memory.last_written
        self.add_node(Kind.REREAD if sources else Kind.LEAF, sources, memory.last_write, facts)
        return value

    def make_ready(self, storage: Any, memory: Memory, value: Value, known: Row | None) -> None:
        """Give it the summary that is `known` or else a new one, and keep it if replay needs it."""
        row = known or self.row(storage, cast(Plan, value.layout))
        self.set_row(value, row)
        value.ready = row is not NO_ROW
        if not value.backed:
            self.keep(storage, memory, value)
        memory.is_verified = memory.is_weight
        if value.ready and not known:
            self._last_read = value, len(self._timeline.log.sites)

    def is_just_read(self, value: Value) -> bool:
        """Whether no op has run since its summary was made, which thus hides no unseen write."""
        return self._last_read == (value, len(self._timeline.log.sites))

    def keep(self, storage: Any, memory: Memory, value: Value, copy: bool = False) -> None:
        if value.row is not NO_ROW:
            is_small = not memory.is_weight and value.layout.nbytes <= _EAGER_BYTES
            copy = copy or (is_small and is_exposed(memory, storage))
            self._keeper.keep(value, memory, storage, copy=copy)
            value.ready = value.backed = True
