"""Gives every tensor that an op reads or writes its value in the open block.

Data is identified by its storage and our own account of the writes to it: a tensor's Python object
and its `_version` both miss writes. This is the hot path.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, cast

import torch

from tdbg.capture import tiling
from tdbg.capture.light import is_always_read
from tdbg.capture.log import UNREAD, Memory, Row, Value
from tdbg.capture.recorder import Recorder
from tdbg.frameworks.torch.buffers import Plan, Plans, address
from tdbg.frameworks.torch.gpu.devices import DeviceSummaries
from tdbg.frameworks.torch.memories import Memories, OnStorages
from tdbg.model.layout import Layout
from tdbg.model.location import Stack
from tdbg.model.op import Kind
from tdbg.model.summary import FINITE_PREFIX, NO_ROW, Summary

SMALL_BYTES = 256 * 1024  # a tensor that is cheap to summarise and keep, needed or not
_EAGER_BYTES = 64 * 10**6  # the most that is copied in case NumPy or a kernel writes it
_MOST_VIEWS = 32

# Logs a node that is no op: its kind, its inputs, another place that it concerns, and facts on it.
AddNode = Callable[[Kind, Sequence[Value], Stack, dict[str, Any] | None], None]


class Tracker:
    def __init__(self, recorder: Recorder, add_node: AddNode) -> None:
        self.devices = DeviceSummaries(recorder.keeper)
        self.plans = Plans()
        self.memories: Memories = OnStorages()
        self.locate = self.plans.locate
        self._timeline, self._keeper = recorder.timeline, recorder.keeper
        self._steps, self._add_node = recorder.steps, add_node
        self.first_serial = recorder.log.serial
        self._formless: dict[tuple[int, Layout], Value] = {}  # in the block below
        self._formless_serial = -1
        self._in_flight: tuple[int, set[Memory]] = -1, set()  # what that block's collectives write
        self._just_read: tuple[Value | None, int] = None, 0  # and how many nodes its block had then

    def read(self, tensor: torch.Tensor, needs_elements: bool = True) -> Value:
        """The value that a tensor holds now. Logs a node for it if the block has none."""
        storage, layout = self.locate(tensor)
        if storage is None:
            return self._read_formless(tensor, layout)
        memory = self.memories.find(storage)
        if memory is not None and memory.serial == self._timeline.log.serial:
            value = memory.value_in(layout)
            if value is not None and value.ready and not memory.exposed_at and storage.resizable():
                return value
        return self._read_slowly(storage, layout, needs_elements)

    def read_summary(self, tensor: torch.Tensor) -> Value:
        """As `read`, and with a summary even in light mode."""
        value = self.read(tensor)
        if value.row is UNREAD:
            self.set_row(value, self._row(*self.locate(tensor)))
        return value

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

    def before_write(self, tensor: torch.Tensor, *, is_sparse: bool = False) -> Memory | None:
        """Save the leaves that a write to this tensor is about to spoil."""
        storage, layout = self.locate(tensor)
        if storage is None:
            return None
        memory = self.memory_of(storage)
        if memory.held:
            # Copying a replay buffer for each row that is put into it would take too long.
            self._keeper.before_write(memory, layout, copy=not is_sparse)
        return memory

    def result(
        self, tensor: torch.Tensor, stack: Stack, is_written: bool = False, summarize: bool = True
    ) -> Value:
        """A new value for an op's output. The node that makes it is logged next."""
        storage, layout = self.locate(tensor)
        if storage is None:
            return self._new_formless(tensor, layout)
        memory = self.memory_of(storage)
        row: Row = NO_ROW
        if summarize:
            is_lasting = memory.is_weight or memory.last_written is not None
            is_skipped = not is_lasting and self._may_skip(storage, memory, layout)
            row = UNREAD if is_skipped else self._row(storage, layout, True)
        return self._new_write(memory, layout, row, stack, is_written)

    def copied(self, tensor: torch.Tensor, source: Value, stack: Stack) -> None:
        """As `result`, for the target of a plain copy."""
        storage, layout = self.locate(tensor)
        if row := self.row_of_copy(source, layout):
            self._new_write(self.memory_of(storage), layout, row, stack, True)
        else:
            self.result(tensor, stack, True)

    def row_of_copy(self, source: Value, layout: Layout) -> Row | None:
        """The source's, if it was made for this op. An older one could hide an unseen write."""
        if self._just_read != (source, len(self._timeline.log.sites)):
            return None
        old = source.layout
        is_alike = old.fields()[:3] == layout.fields()[:3] and old.device == layout.device
        return source.row if is_alike and type(source.row) is bytes else None

    def view(self, tensor: torch.Tensor, source: Value | None, *, may_reach_beyond: bool) -> Value:
        """A new value for the output of a view op."""
        storage, layout = self.locate(tensor)
        if storage is None:
            return self._new_formless(tensor, layout)
        memory = self.memory_of(storage)
        row: Row = NO_ROW
        if source and (
            source.buffer != memory.buffer
            or (may_reach_beyond and not source.layout.covers(layout))
        ):
            source = None
        if source is not None and source.ready:
            old = source.layout
            if old is layout or old.has_same_elements(layout):
                row = source.row
            else:
                is_skipped = self._may_skip(storage, memory, layout)
                row = UNREAD if is_skipped else self._row(storage, layout)
        value = self._new_value(memory, layout, row)
        value.backed = source is not None and source.backed
        return value

    def allocation(self, tensor: torch.Tensor, stack: Stack) -> None:
        value = self.result(tensor, stack, summarize=False)
        if value.buffer >= 0:
            memory = self._timeline.log.memories[value.buffer]
            memory.is_unwritten, memory.holes = True, value.layout

    def note_in_flight(self, tensors: Iterable[torch.Tensor]) -> None:
        """A collective is writing these. They are read when an op needs their elements."""
        if self._in_flight[0] != (serial := self._timeline.log.serial):
            self._in_flight = serial, set()
        self._in_flight[1].update(filter(None, map(self.find_memory, tensors)))

    def is_in_flight(self, memory: Memory) -> bool:
        return memory in self._in_flight[1]

    def before_release(self, tensor: torch.Tensor) -> None:
        """Its storage is about to be emptied, and will hold anything when it has a size again."""
        if (memory := self.before_write(tensor)) is not None:
            layout = self.locate(tensor)[1]
            memory.overwrite(layout)
            memory.is_unwritten, memory.holes, memory.taint = True, layout, None

    def keep(self, tensor: torch.Tensor, value: Value, *, copy: bool = False) -> None:
        """Hold on to a value that replay could not make, or to a copy of it."""
        storage, _ = self.locate(tensor)
        if storage is not None:
            self._keep(storage, self.memory_of(storage), value, copy)

    def expose(self, tensor: torch.Tensor, stack: Stack, together: list[tuple[int, Value]]) -> None:
        """Code that we cannot see is being handed this tensor's address, and those `together`."""
        storage, layout = self.locate(tensor)
        if storage is None:
            return
        memory = self.memory_of(storage)
        self.before_sharing(tensor)
        value = memory.value_in(layout)
        if memory.held and not memory.is_weight:
            self._keeper.before_write(memory, layout)
        if layout.summarize is None:
            self._remember_row(storage, memory, layout)
        memory.exposed_at, memory.exposed_with, memory.is_verified = stack, together, False
        if value is not None and len(together) < _MOST_VIEWS:
            together.append((memory.serial, value))

    def before_sharing(self, tensor: torch.Tensor) -> None:
        """Make the summaries that light mode left out, or a write that we cannot see is missed."""
        storage, _ = self.locate(tensor)
        memory, log = self.memories.find(storage), self._timeline.log
        if log.has_unread and memory is not None and memory.serial == log.serial:
            for value in memory.views().values():
                if value.row is UNREAD:
                    self.set_row(value, self._row(storage, cast(Plan, value.layout)))

    def read_weight(self, tensor: torch.Tensor) -> Value:
        storage, layout = self.locate(tensor)
        if storage is None:
            return self._read_formless(tensor, layout)
        memory = self.memory_of(storage)
        memory.is_weight = True
        value = self._read_slowly(storage, layout, _is_exposed(memory, storage))
        return self.read_summary(tensor) if value.row is UNREAD else value

    def is_weight(self, tensor: torch.Tensor) -> bool:
        return (memory := self.find_memory(tensor)) is not None and memory.is_weight

    def find_memory(self, tensor: torch.Tensor) -> Memory | None:
        return self.memories.find(self.locate(tensor)[0])

    def peek(self, tensor: torch.Tensor) -> Value | None:
        """The value that a tensor holds, if the block has one. Unlike `read`, it logs nothing."""
        storage, layout = self.locate(tensor)
        memory = self.memories.find(storage)
        is_known = memory is not None and memory.serial == self._timeline.log.serial
        return memory.value_in(layout) if memory and is_known else None

    def is_unwritten(self, tensor: torch.Tensor) -> bool:
        try:
            memory = self.memories.find(tensor.untyped_storage())
        except RuntimeError:
            return False
        return bool(memory and memory.is_unwritten and not memory.exposed_at)

    def verify(self, tensors: Iterable[torch.Tensor]) -> list[Value]:
        """Read tensors afresh, in case something wrote them unseen."""
        places = [(tensor, *self.locate(tensor)) for tensor in tensors]
        on_devices = [(s, x) for _, s, x in places if s is not None and x.summarize is None]
        self._look_for_writes(
            [(s, x, self._known_row(self.memory_of(s), x)) for s, x in on_devices]
        )
        return [
            self.read(tensor)
            if storage is None or layout.summarize is None
            else self._read_slowly(storage, layout, True, verify=True)
            for tensor, storage, layout in places
        ]

    def wrote_after_update(self, memory: Memory) -> None:
        """On a device. A lasting tensor can be judged only while this block is open."""
        self.devices.is_urgent |= memory.last_written is not None

    def _may_skip(self, storage: Any, memory: Memory, layout: Plan) -> bool:
        is_light = self._timeline.log.is_light
        return is_light and not (is_always_read(layout) or _is_exposed(memory, storage))

    def _read_slowly(self, storage: Any, layout: Plan, needed: bool, verify: bool = False) -> Value:
        memory = self.memory_of(storage)
        if not memory.is_unwritten:
            # A view may be taken of what a collective is still writing.
            is_cheap = memory.is_weight or layout.nbytes <= SMALL_BYTES
            needed = needed or (is_cheap and not self.is_in_flight(memory))
        elif needed and layout.count:
            return self._written_unseen(storage, layout, None)
        is_exposed = _is_exposed(memory, storage)
        if is_exposed and layout.summarize is not None:
            return self._read_exposed(storage, memory, layout, needed, verify)
        if memory.exposed_at and not memory.is_unwritten:
            before = getattr(storage, "_tdbg_rows", {})
            self._look_for_writes([(storage, other, row) for other, row in before.items()])
            memory.exposed_at = ()
        if (value := memory.value_in(layout)) is None:
            value = self._derive(memory, layout, may_join=not is_exposed)
            if value.ready:
                storage._tdbg_is_tiled = True
        if needed and not value.ready:
            known = None if is_exposed or verify else memory.unchanged.get(layout)
            self._make_ready(storage, memory, value, known or self._row(storage, layout))
            if not known and value.ready:
                self._just_read = value, len(self._timeline.log.sites)
        elif verify:
            return self._compare(storage, memory, layout, value)
        return value

    def _read_exposed(
        self, storage: Any, memory: Memory, layout: Plan, needed: bool, verify: bool
    ) -> Value:
        """Host memory that NumPy or a kernel can write at any time."""
        value = memory.value_in(layout)
        if value is None:
            known = memory.unchanged.get(layout) if memory.exposed_at else None
            is_in_doubt = known is not None and not (memory.is_verified or memory.is_weight)
            if is_in_doubt and not self._still_has(storage, layout, known):
                return self._written_unseen(storage, layout, None)
            value = self._derive(memory, layout)
            value.backed &= not needed  # Its sources may have been written since their summaries.
        if needed and not value.ready:
            self._make_ready(storage, memory, value, self._row(storage, layout))
        elif needed and (verify or not memory.is_verified):
            return self._compare(storage, memory, layout, value)
        return value

    def _still_has(self, storage: Any, layout: Plan, known: Any) -> bool:
        """A summary that was joined from pieces has other last bits than one pass gives."""
        row = self._row(storage, layout)
        return _agree(row, known) if hasattr(storage, "_tdbg_is_tiled") else row == known

    def _make_ready(self, storage: Any, memory: Memory, value: Value, row: Row) -> None:
        self.set_row(value, row)
        value.ready = row is not NO_ROW
        if not value.backed:
            self._keep(storage, memory, value)
        memory.is_verified = memory.is_weight

    def _compare(self, storage: Any, memory: Memory, layout: Plan, value: Value) -> Value:
        """The value if host memory still holds it, else a new one."""
        memory.is_verified = memory.is_weight
        row = self._row(storage, layout)
        if value.row is UNREAD:
            self.set_row(value, row)
        if not _agree(row, value.row):
            return self._written_unseen(storage, layout, value)
        if memory.detached_at and not memory.is_weight and not storage.resizable():
            # NumPy has had it, and a shuffle leaves the summary as it was.
            memory.exposed_at, memory.detached_at = memory.detached_at, ()
            value, sources = self._new_value(memory, layout, row), [value]
            memory.add_write(value)
            self._keep(storage, memory, value)
            self._add_node(Kind.REREAD, sources, memory.last_write, None)
        return value

    def _remember_row(self, storage: Any, memory: Memory, layout: Plan) -> None:
        """A look at a device takes a wait. So there is one for each exposure, at the next read."""
        if not memory.exposed_at or not hasattr(storage, "_tdbg_rows"):
            storage._tdbg_rows = {}
        if layout not in storage._tdbg_rows and not memory.is_unwritten:
            known = self._known_row(memory, layout)
            storage._tdbg_rows[layout] = known or self._row(storage, layout)

    @staticmethod
    def _known_row(memory: Memory, layout: Plan) -> Row | None:
        value = memory.value_in(layout)
        row = value.row if value is not None and value.ready else memory.unchanged.get(layout)
        return None if row is UNREAD else row

    def _look_for_writes(self, known: list[tuple[Any, Plan, Row | None]]) -> None:
        """Log a write for each tensor on a device that no longer has the summary that it had."""
        rows = [(s, x, old, self._row(s, x)) for s, x, old in known if old is not None]
        if rows:
            self.devices.wait()
        for storage, layout, old, new in rows:
            if NO_ROW not in (old, new) and not _agree(new, old):
                self._written_unseen(storage, layout, self.memory_of(storage).value_in(layout))

    def _derive(self, memory: Memory, layout: Plan, *, may_join: bool = False) -> Value:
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
        value = self._new_value(memory, layout, row or NO_ROW)
        value.backed = is_covered and all(source.backed for source in sources)
        if layout.dense and len(writes := memory.writes()) > 1:
            writes[:] = [write for write in writes if not layout.covers(write.layout)]
        memory.add_write(value)
        facts = None if sources or memory.is_weight else memory.last_written
        self._add_node(Kind.REREAD if sources else Kind.LEAF, sources, memory.last_write, facts)
        return value

    def _written_unseen(self, storage: Any, layout: Plan, old: Value | None) -> Value:
        memory = self.memory_of(storage)
        where = memory.exposed_at or (memory.last_write if old is None else memory.detached_at)
        sources = [v for serial, v in memory.exposed_with if serial == memory.serial and v.ready]
        sources = list(dict.fromkeys(sources))
        if old is not None and old not in sources:
            sources.append(old)
        value = self._new_write(memory, layout, self._row(storage, layout, True), where, True)
        self._keep(storage, memory, value)
        self._add_node(Kind.OPAQUE, sources, where, None)
        return value

    def _keep(self, storage: Any, memory: Memory, value: Value, copy: bool = False) -> None:
        if value.row is not NO_ROW:
            is_small = not memory.is_weight and value.layout.nbytes <= _EAGER_BYTES
            copy = copy or (is_small and _is_exposed(memory, storage))
            self._keeper.keep(value, memory, storage, copy=copy)
            value.ready = value.backed = True

    def _row(self, storage: Any, layout: Plan, is_fresh: bool = False) -> Row:
        if layout.summarize is None:
            return self.devices.start(storage, layout, is_fresh)
        start = address(storage, layout)
        return layout.summarize(start) if start or not layout.count else NO_ROW

    def _new_write(
        self, memory: Memory, layout: Plan, row: Row, stack: Stack, is_written: bool
    ) -> Value:
        if is_written:
            memory.overwrite(layout)
            if layout.summarize is None:
                memory.exposed_at = ()  # What `_remember_row` noted is out of date.
                if self._steps.anchor is not None:
                    self.wrote_after_update(memory)
        value = self._new_value(memory, layout, row)
        memory.add_write(value)
        memory.last_write, memory.written_in = stack, self._timeline.log.serial
        return value

    def _new_value(self, memory: Memory, layout: Layout, row: Row) -> Value:
        log = self._timeline.log
        value = log.add_value(memory, layout, row, row is not NO_ROW)
        if type(row) is not bytes or not row.startswith(FINITE_PREFIX):
            self.set_row(value, row)
        return value

    def set_row(self, value: Value, row: Row) -> None:
        value.row = row
        if type(row) is bytearray and row == NO_ROW:
            self.devices.watch(self._timeline.log, value)
        elif value.is_nonfinite:
            self._timeline.log.flagged.append(value)

    def _read_formless(self, tensor: torch.Tensor, layout: Plan) -> Value:
        if self._formless_serial == self._timeline.log.serial:
            value = self._formless.get((_identity(tensor), layout))
            if value is not None:
                return value
        value = self._new_formless(tensor, layout)
        self._add_node(Kind.LEAF, (), (), None)
        return value

    def _new_formless(self, tensor: torch.Tensor, layout: Plan) -> Value:
        log = self._timeline.log
        if self._formless_serial != log.serial:
            self._formless, self._formless_serial = {}, log.serial
        value = self._formless[_identity(tensor), layout] = Value(
            len(log.values), len(log.sites), -1, layout, NO_ROW, False
        )
        log.values.append(value)
        return value


def _identity(tensor: torch.Tensor) -> int:
    """The native engine may see an op's output as another object than the program gets."""
    is_plain_meta = (
        type(tensor) is torch.Tensor and tensor.is_meta and tensor.layout == torch.strided
    )
    return tensor.untyped_storage()._cdata if is_plain_meta else id(tensor)


def _is_exposed(memory: Memory, storage: Any) -> bool:
    # Sharing memory with NumPy makes a storage fixed in size.
    return bool(memory.exposed_at) or not storage.resizable()


def _agree(new: Row, old: Row) -> bool:
    return new == old or Summary.unpack(old).agrees_with(Summary.unpack(new))
