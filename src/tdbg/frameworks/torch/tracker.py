"""Gives every tensor that an op reads or writes its value in the open block.

Data is identified by its storage and our own account of the writes to it: a tensor's Python object
and its `_version` both miss writes. This is the hot path.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import torch

from tdbg.capture.light import is_always_read
from tdbg.capture.log import UNREAD, Memory, Row, Value
from tdbg.capture.recorder import Recorder
from tdbg.frameworks.torch.buffers import Plan, Plans
from tdbg.frameworks.torch.storages import SMALL_BYTES, AddNode, Storages, is_exposed
from tdbg.frameworks.torch.unseen_writes import UnseenWrites
from tdbg.model.layout import Layout
from tdbg.model.location import Stack
from tdbg.model.op import Kind
from tdbg.model.summary import NO_ROW


class Tracker:
    def __init__(self, recorder: Recorder, add_node: AddNode) -> None:
        self.storages = Storages(recorder, add_node)
        self.devices, self.plans = self.storages.devices, Plans()
        self.locate = self.plans.locate
        self._unseen = UnseenWrites(recorder, self.storages)
        self._timeline, self._keeper = recorder.timeline, recorder.keeper
        self._formless: dict[tuple[int, Layout], Value] = {}  # in the block below
        self._formless_serial = -1
        self._in_flight: tuple[int, set[Memory]] = -1, set()  # what that block's collectives write

    def read(self, tensor: torch.Tensor, needs_elements: bool = True) -> Value:
        """The value that a tensor holds now. Logs a node for it if the block has none."""
        storage, layout = self.locate(tensor)
        if storage is None:
            return self._read_formless(tensor, layout)
        memory = self.storages.memories.find(storage)
        if memory is not None and memory.serial == self._timeline.log.serial:
            value = memory.value_in(layout)
            if value is not None and value.ready and not memory.exposed_at and storage.resizable():
                return value
        return self._read_slowly(storage, layout, needs_elements)

    def read_summary(self, tensor: torch.Tensor) -> Value:
        """As `read`, and with a summary even in light mode."""
        value = self.read(tensor)
        if value.row is UNREAD:
            self.storages.set_row(value, self.storages.row(*self.locate(tensor)))
        return value

    def before_write(self, tensor: torch.Tensor, *, is_sparse: bool = False) -> Memory | None:
        """Save the leaves that a write to this tensor is about to spoil."""
        storage, layout = self.locate(tensor)
        if storage is None:
            return None
        memory = self.storages.memory_of(storage)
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
        memory = self.storages.memory_of(storage)
        row: Row = NO_ROW
        if summarize:
            is_lasting = memory.is_weight or memory.last_written is not None
            is_skipped = not is_lasting and self._may_skip(storage, memory, layout)
            row = UNREAD if is_skipped else self.storages.row(storage, layout, True)
        return self.storages.new_write(memory, layout, row, stack, is_written)

    def copied(self, tensor: torch.Tensor, source: Value, stack: Stack) -> None:
        """As `result`, for the target of a plain copy."""
        storage, layout = self.locate(tensor)
        if row := self.row_of_copy(source, layout):
            self.storages.new_write(self.storages.memory_of(storage), layout, row, stack, True)
        else:
            self.result(tensor, stack, True)

    def row_of_copy(self, source: Value, layout: Layout) -> Row | None:
        """The source's, if it was made for this op."""
        if not self.storages.is_just_read(source):
            return None
        old = source.layout
        is_alike = old.fields()[:3] == layout.fields()[:3] and old.device == layout.device
        return source.row if is_alike and type(source.row) is bytes else None

    def view(self, tensor: torch.Tensor, source: Value | None, *, may_reach_beyond: bool) -> Value:
        """A new value for the output of a view op."""
        storage, layout = self.locate(tensor)
        if storage is None:
            return self._new_formless(tensor, layout)
        memory = self.storages.memory_of(storage)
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
                row = UNREAD if is_skipped else self.storages.row(storage, layout)
        value = self.storages.new_value(memory, layout, row)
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
            self.storages.keep(storage, self.storages.memory_of(storage), value, copy)

    def expose(self, tensor: torch.Tensor, stack: Stack) -> None:
        """Code that we cannot see is being handed this tensor's address."""
        storage, layout = self.locate(tensor)
        if storage is not None:
            self._unseen.expose(storage, layout, stack)

    def before_sharing(self, tensor: torch.Tensor) -> None:
        """NumPy is about to get its memory."""
        self._unseen.before_sharing(self.locate(tensor)[0])

    def read_weight(self, tensor: torch.Tensor) -> Value:
        storage, layout = self.locate(tensor)
        if storage is None:
            return self._read_formless(tensor, layout)
        memory = self.storages.memory_of(storage)
        memory.is_weight = True
        value = self._read_slowly(storage, layout, is_exposed(memory, storage))
        return self.read_summary(tensor) if value.row is UNREAD else value

    def is_weight(self, tensor: torch.Tensor) -> bool:
        return (memory := self.find_memory(tensor)) is not None and memory.is_weight

    def find_memory(self, tensor: torch.Tensor) -> Memory | None:
        return self.storages.memories.find(self.locate(tensor)[0])

    def peek(self, tensor: torch.Tensor) -> Value | None:
        """The value that a tensor holds, if the block has one. Unlike `read`, it logs nothing."""
        storage, layout = self.locate(tensor)
        memory = self.storages.memories.find(storage)
        is_known = memory is not None and memory.serial == self._timeline.log.serial
        return memory.value_in(layout) if memory and is_known else None

    def is_unwritten(self, tensor: torch.Tensor) -> bool:
        try:
            memory = self.storages.memories.find(tensor.untyped_storage())
        except RuntimeError:
            return False
        return bool(memory and memory.is_unwritten and not memory.exposed_at)

    def verify(self, tensors: Iterable[torch.Tensor]) -> list[Value]:
        """Read tensors afresh, in case something wrote them unseen."""
        places = [(tensor, *self.locate(tensor)) for tensor in tensors]
        self._unseen.verify_on_devices(
            (s, x) for _, s, x in places if s is not None and x.summarize is None
        )
        return [
            self.read(tensor)
            if storage is None or layout.summarize is None
            else self._read_slowly(storage, layout, True, verify=True)
            for tensor, storage, layout in places
        ]

    def _may_skip(self, storage: Any, memory: Memory, layout: Plan) -> bool:
        is_light = self._timeline.log.is_light
        return is_light and not (is_always_read(layout) or is_exposed(memory, storage))

    def _read_slowly(self, storage: Any, layout: Plan, needed: bool, verify: bool = False) -> Value:
        memory = self.storages.memory_of(storage)
        if not memory.is_unwritten:
            # A view may be taken of what a collective is still writing.
            is_cheap = memory.is_weight or layout.nbytes <= SMALL_BYTES
            needed = needed or (is_cheap and not self.is_in_flight(memory))
        elif needed and layout.count:
            return self._unseen.log_write(storage, layout, None)
        is_in_doubt = is_exposed(memory, storage)
        if is_in_doubt and layout.summarize is not None:
            return self._unseen.read_exposed(storage, memory, layout, needed, verify)
        if memory.exposed_at and not memory.is_unwritten:
            self._unseen.end_exposure(storage, memory)
        if (value := memory.value_in(layout)) is None:
            value = self.storages.derive(memory, layout, may_join=not is_in_doubt)
        if needed and not value.ready:
            known = None if is_in_doubt or verify else memory.unchanged.get(layout)
            self.storages.make_ready(storage, memory, value, known)
        elif verify:
            return self._unseen.compare(storage, memory, layout, value)
        return value

    def _read_formless(self, tensor: torch.Tensor, layout: Plan) -> Value:
        if self._formless_serial == self._timeline.log.serial:
            value = self._formless.get((_identity(tensor), layout))
            if value is not None:
                return value
        value = self._new_formless(tensor, layout)
        self.storages.add_node(Kind.LEAF, (), (), None)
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
