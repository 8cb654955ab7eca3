"""The leaves that replay needs, held within the memory budget."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Collection
from typing import Any, Protocol

import numpy as np

from tdbg.capture.log import UNREAD, Memory, Value
from tdbg.model.columns import Leaves
from tdbg.model.dtypes import NUMPY_DTYPES, Array
from tdbg.model.layout import Layout
from tdbg.model.summary import Summary
from tdbg.summaries import summarize

try:
    import cython
except ImportError:
    from tdbg.capture import uncompiled as cython

try:
    from tdbg.capture._copying import memmove, string_at
except ImportError:  # An install without a compiler lacks it.
    from ctypes import memmove, string_at

_POOLED_BYTES = 32 * 1024  # above this, fresh pages cost more than the copy itself
_BYTES_PER_ENTRY = 300
_SMALL_BYTES = 1024
_LEAST_BUDGET = 16 * 10**6  # after a copy has found no memory


class Buffers(Protocol):
    """A framework's access to the memory behind its tensors."""

    def address(self, buffer: Any, layout: Layout) -> int:
        """Where the tensor starts in host memory. 0 if it is on a device or has been freed."""

    def copy_on_device(self, buffer: Any, layout: Layout) -> Any: ...

    def fetch(self, source: Any, layout: Layout) -> Array:
        """Bring a buffer's tensor, or a copy made on the device, to the host."""


class _Window:
    """Lets NumPy see bytes that it does not own, while keeping their owner alive."""

    def __init__(self, address: int, size: int, owner: object) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "data": (address, True),
            "shape": (size,),
            "typestr": "|u1",
            "version": 3,
        }


def _elements(data: Any, layout: Layout) -> Array:
    return np.ndarray(layout.stored_shape, NUMPY_DTYPES[layout.dtype], data, 0, layout.byte_strides)


@cython.no_gc
@cython.cclass
class Kept:
    """A leaf. It refers to the program's own buffer until that is about to be written."""

    __slots__ = ("buffer", "charge", "copy", "memory", "shelf", "value")

    def __init__(self, value: Value, memory: Memory, buffer: Any, shelf: _Shelf) -> None:
        self.value, self.shelf = value, shelf
        self.memory: Memory | None = memory  # while that holds it
        self.buffer = buffer
        self.copy: Any = None
        self.charge = 0


class _Shelf:
    """The leaves of one block."""

    def __init__(self) -> None:
        self.leaves: list[Kept] = []
        self.random_states: dict[int, Array] = {}
        self.charge = 0


class Keeper:
    """When the budget is reached, older blocks go first, and then the newest leaves."""

    def __init__(self, budget: int, buffers: Buffers) -> None:
        self.budget = budget
        self.fell_short = False
        self._buffers = buffers
        self._shelves: dict[int, _Shelf] = {}
        self._shelf = _Shelf()
        self._used = 0
        self._pool: dict[int, list[Array]] = {}

    def begin_block(self, serial: int) -> None:
        self._pool = {}
        self._shelves[serial] = self._shelf = _Shelf()

    def retain(self, recent: Collection[int], pinned: Collection[int]) -> None:
        """Only the leaves of recent blocks stay, and those of pinned blocks if they are few."""
        for serial, shelf in list(self._shelves.items()):
            if serial not in recent and (serial not in pinned or shelf.charge > self.budget // 16):
                self._clear(serial)

    def keep(self, value: Value, memory: Memory, buffer: Any, copy: bool) -> None:
        # A weight lives on anyway. Any other buffer might have been freed but for us.
        charge = 0 if memory.is_weight else value.layout.stop - value.layout.start
        kept = Kept(value, memory, buffer, self._shelf)
        if copy:
            self._copy(kept, 0)
            kept.memory = None
        elif not self._charge(kept, charge + _BYTES_PER_ENTRY):
            return
        elif isinstance(memory.held, list):
            memory.held.append(kept)
        else:  # Most buffers hold one, and the collector soon stops tracking a tuple.
            memory.held = [*memory.held, kept] if memory.held else (kept,)
        self._shelf.leaves.append(kept)

    def keep_random_state(self, node: int, state: Array) -> None:
        if self._admit(state.nbytes, self._shelf):
            self._shelf.random_states[node] = state

    def move_random_state(self, node: int, new_node: int) -> None:
        if node in self._shelf.random_states:
            self._shelf.random_states[new_node] = self._shelf.random_states.pop(node)

    def before_write(
        self, memory: Memory, layout: Layout, copy: bool = True, address: int = 0
    ) -> None:
        """Copy the leaves that a write would spoil, or without `copy`, give them up.

        `address` is where the written tensor starts in host memory, if the caller has that at hand.
        """
        for kept in memory.held:
            other = kept.value.layout
            if kept.memory is not None and (other is layout or other.overlaps(layout)):
                if copy:
                    self._copy(kept, address if other is layout else 0)
                else:
                    self._charge(kept, 0)
                kept.memory = kept.buffer = None
        self._prune(memory)

    def give_up(self, memory: Memory) -> None:
        """It is about to be overwritten, and what it holds can be had in another way."""
        for kept in memory.held:
            self._charge(kept, 0)
            kept.memory = kept.buffer = None
        memory.held = ()

    def copy_small(self, serial: int) -> None:
        """A long block has thousands of leaves that take less room than their buffers' upkeep."""
        shelf, holders = self._shelves.get(serial), set()
        for kept in shelf.leaves if shelf else ():
            memory, layout = kept.memory, kept.value.layout
            is_small = layout.device == "cpu" and layout.dense and layout.nbytes <= _SMALL_BYTES
            if memory is not None and is_small and not memory.is_weight:
                self._copy(kept, 0)
                kept.memory = None
                holders.add(memory)
        for memory in holders:
            self._prune(memory)

    def leaves(self, serial: int) -> Leaves:
        shelf = self._shelves.get(serial) or _Shelf()
        tensors: dict[int, tuple[int, Callable[[], Array | None]]] = {
            kept.value.position: (
                _stored_size(kept.value.layout),
                functools.partial(self._read, kept),
            )
            for kept in shelf.leaves
        }
        return Leaves(serial, tensors, dict(shelf.random_states))

    def release(self) -> None:
        for serial in list(self._shelves):
            self._clear(serial)
        self._pool = {}

    def _copy(self, kept: Kept, address: int) -> None:
        layout, buffer = kept.value.layout, kept.buffer
        size = layout.nbytes if layout.dense else _stored_size(layout)
        if self._charge(kept, size + _BYTES_PER_ENTRY):
            address = address or self._buffers.address(buffer, layout)
            if layout.device != "cpu":
                kept.copy = self._buffers.copy_on_device(buffer, layout)
            elif not address or not layout.dense:
                kept.copy = self._view(buffer, layout)
                kept.copy = None if kept.copy is None else kept.copy.copy()
            elif size < _POOLED_BYTES:
                kept.copy = string_at(address, size)
            else:
                spare = self._pool.get(size)
                try:
                    kept.copy = spare.pop() if spare else np.empty(size, np.uint8)
                    memmove(kept.copy.ctypes.data, address, size)
                except MemoryError:
                    self._give_way(kept)
        else:
            self._charge(kept, 0)
        kept.buffer = None

    def _give_way(self, kept: Kept) -> None:
        """The process has less memory than the budget allows for, and the program needs some."""
        self._charge(kept, 0)
        self.budget = min(self.budget, max(self._used // 2, _LEAST_BUDGET))
        self.fell_short = True
        for serial in list(self._shelves):
            if self._shelves[serial] is kept.shelf:
                break
            self._clear(serial)
        self._pool = {}

    def _view(self, buffer: Any, layout: Layout) -> Array | None:
        if not layout.count:
            return np.empty(layout.stored_shape, NUMPY_DTYPES[layout.dtype])
        if not (address := self._buffers.address(buffer, layout)):
            return None
        return _elements(np.asarray(_Window(address, layout.stop - layout.start, buffer)), layout)

    def _read(self, kept: Kept) -> Array | None:
        layout = kept.value.layout
        source = kept.buffer if kept.copy is None else kept.copy
        if source is None:
            return None
        array: Array | None
        if not layout.count:
            array = self._view(source, layout)
        elif layout.device != "cpu":
            array = self._buffers.fetch(source, layout)
        elif kept.copy is None:
            array = self._view(source, layout)
        else:
            array = _elements(source, layout) if layout.dense else source
        if array is None or kept.value.row is UNREAD:
            return array
        # A write that capture did not see shows in the summary.
        now = summarize(np.broadcast_to(array, layout.shape))
        return array if now.agrees_with(Summary.unpack(kept.value.row)) else None

    def _charge(self, kept: Kept, charge: int) -> bool:
        if not self._admit(charge - kept.charge, kept.shelf):
            return False
        kept.charge = charge
        return True

    def _admit(self, size: int, shelf: _Shelf) -> bool:
        while size > 0 and self._used + size > self.budget:
            self._pool = {}
            oldest = next(iter(self._shelves))
            if size > self.budget or self._shelves[oldest] is shelf:
                self.fell_short = True
                return False
            self._clear(oldest)
        self._used += size
        shelf.charge += size
        return True

    def _prune(self, memory: Memory) -> None:
        """Once for all the leaves that it has ceased to hold, as a data set holds thousands."""
        held = memory.held
        if len(held) > 1:
            memory.held = [kept for kept in held if kept.memory is not None] or ()
        elif held and held[0].memory is None:
            memory.held = ()

    def _clear(self, serial: int) -> None:
        shelf = self._shelves.pop(serial)
        self._used -= shelf.charge
        holders = {kept.memory for kept in shelf.leaves if kept.memory is not None}
        for kept in shelf.leaves:
            if type(kept.copy) is np.ndarray and kept.value.layout.dense and kept.copy.size:
                self._pool.setdefault(kept.copy.size, []).append(kept.copy)
            kept.memory = kept.buffer = kept.copy = None
        shelf.leaves.clear()
        for memory in holders:
            self._prune(memory)


def _stored_size(layout: Layout) -> int:
    return math.prod(layout.stored_shape) * layout.itemsize
