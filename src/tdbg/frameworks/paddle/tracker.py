"""Which logged value each of the program's tensors holds now."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from tdbg.capture.arrays import Sight, sight_of
from tdbg.capture.log import Memory, Value
from tdbg.capture.scribe import Scribe
from tdbg.capture.weak import dropping
from tdbg.frameworks.paddle import internals, sights
from tdbg.model.location import Stack
from tdbg.model.op import INPUT, Kind, Trait
from tdbg.model.summary import FINITE_PREFIX, NO_ROW

_MOST_WRITES = 50_000


class Entry:
    """What is known of a tensor. The other Python objects for the same tensor share it."""

    __slots__ = ("address", "cell", "clock", "is_inert", "memory", "serial", "value", "version")

    def __init__(self) -> None:
        self.cell: Any = None
        # Paddle tracks what is computed from a weight's gradient, although no loss will use it.
        self.is_inert = False
        self.memory: Memory
        self.value: Value
        self.serial = self.address = self.version = self.clock = 0


class Tracker:
    """Its callers hold the recorder's lock."""

    def __init__(self, scribe: Scribe) -> None:
        self._scribe, self._recorder = scribe, scribe.recorder
        self._entries: dict[int, tuple[weakref.ref[Any], Entry]] = {}
        # Paddle makes a new object for a gradient each time, so those are known by their address.
        self._gradients: dict[int, tuple[Any, weakref.ref[Any]]] = {}  # each with its leaf
        self._swept_in = -1
        self._writes: dict[int, tuple[int, int, Value]] = {}  # by buffer: clock, serial and value
        self._clock = 0
        # Backward code in Python gets gradients in new objects too.
        self.find_gradient: Callable[[Sight], Value | None] = lambda sight: None

    def entry(self, tensor: Any) -> Entry | None:
        if (known := self._entries.get(id(tensor))) is not None:
            return known[1]
        held, _ = self._gradients.get(address := sights.address_of(tensor), (None, None))
        if held is None or sights.address_of(held) != address or held.shape != tensor.shape:
            return None
        return self.share(held, tensor)

    def share(self, tensor: Any, alias: Any) -> Entry | None:
        known = self._entries.get(id(tensor))
        return known and self._register(alias, known[1])

    def peek(self, tensor: Any) -> Value | None:
        """Its value, if the open block has one."""
        entry = self.entry(tensor)
        return entry.value if entry and entry.serial == self._recorder.log.serial else None

    def read(self, tensor: Any, stack: Stack, *, is_weight: bool = False) -> Value:
        """Its value, as a new node if the open block lacks it."""
        if isinstance(tensor, np.ndarray):
            return self._scribe.leaf(sight_of(np.array(tensor, order="C")), stack)
        entry, log = self.entry(tensor), self._recorder.log
        if entry is None:
            sight = sights.look(tensor)
            if (gradient := self.find_gradient(sight)) is not None:
                self.bind(tensor, gradient)
                return gradient
            return self._leaf(tensor, log.add_memory(), sight, stack, is_weight)
        entry.memory.is_weight |= is_weight
        address = sights.address_of(tensor)
        write = self._writes.get(address - tensor._offset()) if address else None
        is_written = write is not None and write[0] > entry.clock
        if is_written or (address, _version(tensor, address)) != (entry.address, entry.version):
            return self._changed(tensor, entry, write if is_written else None, stack)
        if entry.serial == log.serial:
            return entry.value
        sight = sights.look(tensor, bytes(entry.value.row))
        return self._leaf(tensor, self._in_block(entry.memory), sight, stack, is_weight)

    def before_write(self, tensor: Any) -> None:
        if (entry := self.entry(tensor)) is not None and entry.memory.held:
            self._recorder.keeper.before_write(entry.memory, entry.value.layout)

    def output(self, tensor: Any, stack: Stack, *, is_kept: bool = False) -> Value:
        """A new tensor, of the node that is added next."""
        memory = self._recorder.log.add_memory()
        return self._written(tensor, memory, sights.look(tensor), stack, is_kept)

    def write(self, tensor: Any, stack: Stack, *, is_kept: bool = False) -> Value:
        """The same, for a tensor that the node has written in place."""
        entry, log = self.entry(tensor), self._recorder.log
        memory = log.add_memory() if entry is None else self._in_block(entry.memory)
        if memory.is_weight:
            log.weight_writes.add(len(log.sites))
        sight = sights.look(tensor)
        memory.overwrite(sight.layout)
        value = self._written(tensor, memory, sight, stack, is_kept)
        if address := sights.address_of(tensor):
            if len(self._writes) > _MOST_WRITES:
                self._writes.clear()
            self._clock += 1
            self._writes[address - tensor._offset()] = self._clock, log.serial, value
            self.bind(tensor, value)
        return value

    def view(self, tensor: Any, source: Value) -> Value:
        """The same, for one that shows all of another's memory in the same order."""
        log = self._recorder.log
        layout = sights.look(tensor, bytes(source.row)).layout
        value = log.add_value(log.memories[source.buffer], layout, source.row, True)
        if value.is_nonfinite:
            log.flagged.append(value)
        self.bind(tensor, value)
        return value

    def bind(self, tensor: Any, value: Value) -> Entry:
        known, log = self._entries.get(id(tensor)), self._recorder.log
        entry = self._register(tensor, Entry()) if known is None else known[1]
        entry.memory, entry.value, entry.serial = log.memories[value.buffer], value, log.serial
        entry.address, entry.clock = sights.address_of(tensor), self._clock
        entry.version = _version(tensor, entry.address)
        return entry

    def hold_gradient(self, leaf: Any, gradient: Any, value: Value) -> None:
        """It outlasts its leaf until the next block, as the program may keep only the gradient."""
        if self._swept_in != (serial := self._recorder.log.serial):
            self._swept_in, held = serial, self._gradients.items()
            self._gradients = {
                address: (tensor, owner)
                for address, (tensor, owner) in held
                if owner() is not None and sights.address_of(tensor) == address
            }
        entry = self.bind(gradient, value)
        entry.is_inert = True
        if entry.address:
            self._gradients[entry.address] = gradient, weakref.ref(leaf)

    def is_inert(self, tensor: Any) -> bool:
        return (entry := self.entry(tensor)) is not None and entry.is_inert

    def release_gradient(self, gradient: Any) -> None:
        """It is about to be cleared or replaced."""
        self.before_write(gradient)
        self._gradients.pop(sights.address_of(gradient), None)
        self._entries.pop(id(gradient), None)

    def _register(self, tensor: Any, entry: Entry) -> Entry:
        key, entries = id(tensor), self._entries
        entries[key] = dropping(tensor, entries, key), entry
        return entry

    def _in_block(self, memory: Memory) -> Memory:
        log = self._recorder.log
        if memory.serial != log.serial:
            memory.enter_block(log.serial, len(log.memories))
            log.memories.append(memory)
        return memory

    def _changed(
        self, tensor: Any, entry: Entry, write: tuple[int, int, Value] | None, stack: Stack
    ) -> Value:
        """It was written through another view of its memory, or unseen."""
        log, sight = self._recorder.log, sights.look(tensor)
        if entry.serial == log.serial and sight.row == entry.value.row:
            return self.bind(tensor, entry.value).value
        if write is None or write[1] != log.serial:
            return self._leaf(tensor, self._in_block(entry.memory), sight, stack, False)
        inputs = [entry.value] * (entry.serial == log.serial) + [write[2]]
        memory = self._in_block(entry.memory)
        memory.overwrite(sight.layout)
        value = self._written(tensor, memory, sight, log.sites[write[2].node].stack, True)
        site = self._scribe.site(
            "reread", stack, meaning="move", traits=Trait.IMPURE, parameters=("x",)
        )
        log.add(site, internals.thread.stage, ([INPUT] * len(inputs), None), inputs)
        return value

    def _leaf(
        self, tensor: Any, memory: Memory, sight: Sight, stack: Stack, is_weight: bool
    ) -> Value:
        memory.is_weight |= is_weight
        value = self._value(tensor, memory, sight, True)
        site = self._scribe.site("tensor", stack, kind=Kind.LEAF, related=memory.last_write)
        self._recorder.log.add(site, internals.FORWARD, (memory.last_written,), ())
        return value

    def _written(
        self, tensor: Any, memory: Memory, sight: Sight, stack: Stack, is_kept: bool
    ) -> Value:
        memory.last_write, memory.written_in = stack, self._recorder.log.serial
        return self._value(tensor, memory, sight, is_kept)

    def _value(self, tensor: Any, memory: Memory, sight: Sight, is_kept: bool) -> Value:
        layout, row, array = sight
        log = self._recorder.log
        value = log.add_write(memory, layout, row, row is not NO_ROW)
        if not row.startswith(FINITE_PREFIX):
            log.flagged.append(value)
        if is_kept and not layout.form:
            array = sights.borrow(tensor, layout) if array is None else array
            self._recorder.keeper.keep(value, memory, array, False)
        self.bind(tensor, value)
        return value


def _version(tensor: Any, address: int) -> int:
    return int(tensor._inplace_version()) if address else 0
