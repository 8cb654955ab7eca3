"""Notices what a kernel or NumPy wrote with no op, by a summary that no longer holds."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, cast

from tdbg.capture.log import MOST_VIEWS, UNREAD, Memory, Row, Value
from tdbg.capture.recorder import Recorder
from tdbg.frameworks.torch.buffers import Plan
from tdbg.frameworks.torch.storages import Storages
from tdbg.model.location import Stack
from tdbg.model.op import Kind
from tdbg.model.summary import NO_ROW, Summary


class UnseenWrites:
    """Host memory is looked at as it is read. A look at a device takes a wait, so there is one
    for each time that a tensor was exposed.
    """

    def __init__(self, recorder: Recorder, storages: Storages) -> None:
        self._timeline, self._keeper, self._storages = recorder.timeline, recorder.keeper, storages
        self._kernel: tuple[Any, ...] = ()  # what tells its launch from others
        self._arguments: list[tuple[int, Value]] = []  # of that kernel, each with its block

    def expose(self, storage: Any, layout: Plan, stack: Stack) -> None:
        """A tensor's address is being taken. Those taken together are one kernel's arguments."""
        log, memory = self._timeline.log, self._storages.memory_of(storage)
        kernel = log.serial, len(log.sites), [frame[:2] for frame in stack[1:]]
        if kernel != self._kernel:
            self._kernel, self._arguments = kernel, []
        self.before_sharing(storage)
        value = memory.value_in(layout)
        if memory.held and not memory.is_weight:
            self._keeper.before_write(memory, layout)
        if layout.summarize is None:
            self._remember_row(storage, memory, layout)
        memory.exposed_at, memory.exposed_with, memory.is_verified = stack, self._arguments, False
        if value is not None and len(self._arguments) < MOST_VIEWS:
            self._arguments.append((memory.serial, value))

    def before_sharing(self, storage: Any) -> None:
        """Make the summaries that light mode left out, or there is nothing to compare with."""
        storages, log = self._storages, self._timeline.log
        memory = storages.memories.find(storage)
        if log.has_unread and memory is not None and memory.serial == log.serial:
            for value in memory.views().values():
                if value.row is UNREAD:
                    storages.set_row(value, storages.row(storage, cast(Plan, value.layout)))

    def read_exposed(
        self, storage: Any, memory: Memory, layout: Plan, needed: bool, verify: bool
    ) -> Value:
        """Host memory that NumPy or a kernel can write at any time."""
        storages, value = self._storages, memory.value_in(layout)
        if value is None:
            is_in_doubt = memory.exposed_at and not (memory.is_verified or memory.is_weight)
            known = memory.unchanged.get(layout) if is_in_doubt else None
            if known is not None and not _agree(storages.row(storage, layout), known):
                return self.log_write(storage, layout, None)
            value = storages.derive(memory, layout)
            value.backed &= not needed  # Its sources may have been written since their summaries.
        if needed and not value.ready:
            storages.make_ready(storage, memory, value, None)
        elif needed and (verify or not memory.is_verified):
            return self.compare(storage, memory, layout, value)
        return value

    def compare(self, storage: Any, memory: Memory, layout: Plan, value: Value) -> Value:
        """The value if host memory still holds it, else a new one."""
        storages, memory.is_verified = self._storages, memory.is_weight
        row = storages.row(storage, layout)
        if value.row is UNREAD:
            storages.set_row(value, row)
        if not _agree(row, value.row):
            return self.log_write(storage, layout, value)
        if memory.detached_at and not memory.is_weight and not storage.resizable():
            # NumPy has had it, and a shuffle leaves the summary as it was.
            memory.exposed_at, memory.detached_at = memory.detached_at, ()
            value, sources = storages.new_value(memory, layout, row), [value]
            memory.add_write(value)
            storages.keep(storage, memory, value)
            storages.add_node(Kind.REREAD, sources, memory.last_write, None)
        return value

    def end_exposure(self, storage: Any, memory: Memory) -> None:
        """On a device, at the first read since."""
        before = getattr(storage, "_tdbg_rows", {})
        self._compare_on_devices([(storage, layout, row) for layout, row in before.items()])
        memory.exposed_at = ()

    def verify_on_devices(self, tensors: Iterable[tuple[Any, Plan]]) -> None:
        memory_of = self._storages.memory_of
        self._compare_on_devices([(s, x, _known_row(memory_of(s), x)) for s, x in tensors])

    def log_write(self, storage: Any, layout: Plan, old: Value | None) -> Value:
        """A node for what has been written in place of `old`."""
        storages = self._storages
        memory = storages.memory_of(storage)
        where = memory.exposed_at or (memory.last_write if old is None else memory.detached_at)
        sources = [v for serial, v in memory.exposed_with if serial == memory.serial and v.ready]
        sources = list(dict.fromkeys(sources if old is None else [*sources, old]))
        value = storages.new_write(memory, layout, storages.row(storage, layout, True), where, True)
        storages.keep(storage, memory, value)
        storages.add_node(Kind.OPAQUE, sources, where, None)
        return value

    def _remember_row(self, storage: Any, memory: Memory, layout: Plan) -> None:
        if not memory.exposed_at or not hasattr(storage, "_tdbg_rows"):
            storage._tdbg_rows = {}
        if layout not in storage._tdbg_rows and not memory.is_unwritten:
            known = _known_row(memory, layout)
            storage._tdbg_rows[layout] = known or self._storages.row(storage, layout)

    def _compare_on_devices(self, known: list[tuple[Any, Plan, Row | None]]) -> None:
        storages = self._storages
        rows = [(s, x, old, storages.row(s, x)) for s, x, old in known if old is not None]
        if rows:
            storages.devices.wait()
        for storage, layout, old, new in rows:
            if NO_ROW not in (old, new) and not _agree(new, old):
                self.log_write(storage, layout, storages.memory_of(storage).value_in(layout))


def _known_row(memory: Memory, layout: Plan) -> Row | None:
    value = memory.value_in(layout)
    row = value.row if value is not None and value.ready else memory.unchanged.get(layout)
    return None if row is UNREAD else row


def _agree(new: Row, old: Row) -> bool:
    """Their last bits may differ, as when one was joined from those of pieces."""
    return new == old or Summary.unpack(old).agrees_with(Summary.unpack(new))
