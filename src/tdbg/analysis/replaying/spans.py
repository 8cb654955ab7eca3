"""Stretches of a buffer's bytes, in which replay lays tensors out as the program had them."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tdbg.model.dtypes import NUMPY_DTYPES, Array
from tdbg.model.layout import Index, Layout
from tdbg.summaries import reader

_ALIGNMENT = 64  # Vector kernels may round differently at another alignment.
_BYTE = np.dtype(np.uint8)
_LAYOUTS = 4096  # A step's tensors share a few hundred.


class Span:
    """`start` is the position in the buffer of the first byte of `data`, which is at `address`.

    `is_own` says that nothing outside this span has the same memory. `natives` keeps the
    framework's tensors over it, as making one takes as long as a small op.
    """

    __slots__ = ("address", "data", "is_own", "natives", "start")

    def __init__(self, data: Array, start: int, address: int, is_own: bool) -> None:
        self.data, self.start, self.address, self.is_own = data, start, address, is_own
        self.natives: dict[Layout, Any] = {}

    @classmethod
    def blank(cls, start: int, stop: int, allocate: Callable[..., Array] = np.zeros) -> Span:
        raw: Any = allocate(stop - start + _ALIGNMENT, _BYTE)
        address = ctypes.addressof(ctypes.c_char.from_buffer(raw))  # `raw.ctypes` is slow.
        skip = (start - address) % _ALIGNMENT
        return cls(raw[skip : skip + stop - start], start, address + skip, True)

    @classmethod
    def of(cls, array: Array, layout: Layout) -> Span:
        """A copy of `array`, which has the layout's shape or its stored shape."""
        span = cls.blank(layout.start, layout.stop, np.empty if layout.dense else np.zeros)
        span.put(array, layout)
        return span

    @classmethod
    def around(cls, array: Array, layout: Layout, address: int = 0, is_own: bool = False) -> Span:
        """As `of`, for an array that nothing else writes: if it lies right, it is not copied."""
        if layout.dense and layout.count > 1 and (array.dtype, array.strides) == _in_numpy(layout):
            address = address or array.ctypes.data
            if (address - layout.start) % _ALIGNMENT == 0:
                return cls(array.ravel("K").view(_BYTE), layout.start, address, is_own)
        return cls.of(array, layout)

    @classmethod
    def overlay(cls, pieces: Sequence[tuple[Span, Layout]], layout: Layout) -> Span:
        """Bytes that hold `layout`, from tensors that were written over each other in order."""
        if len(pieces) == 1 and pieces[0][0].holds(layout):
            return pieces[0][0]
        layouts = [layout, *(other for _, other in pieces)]
        span = cls.blank(min(x.start for x in layouts), max(x.stop for x in layouts))
        for piece, other in pieces:
            span.put(piece.array(other), other)
        return span

    def holds(self, layout: Layout) -> bool:
        return self.start <= layout.start and layout.stop <= self.start + self.data.size

    def array(self, layout: Layout) -> Array:
        dtype, strides = _in_numpy(layout)
        if not layout.count:
            return np.empty(layout.shape, dtype)
        return np.ndarray(layout.shape, dtype, self.data, layout.start - self.start, strides)

    def native(self, layout: Layout, from_array: Callable[[Array], Any]) -> Any:
        if (native := self.natives.get(layout)) is None:
            native = self.natives[layout] = from_array(self.array(layout))
        return native

    def put(self, array: Array, layout: Layout) -> None:
        if layout.dense:
            self.array(layout)[...] = array
        else:
            unrepeated = layout.unrepeated
            self.array(layout)[unrepeated] = array[unrepeated]

    def row(self, layout: Layout) -> bytes:
        """The packed summary of a tensor in it."""
        skip = layout.start - self.start
        if layout.count and (skip < 0 or layout.stop - self.start > self.data.size):
            raise ValueError(f"{layout} lies outside its memory")  # The kernel would not notice.
        return _reader(layout)(self.address + skip)


@functools.lru_cache(maxsize=_LAYOUTS)
def _in_numpy(layout: Layout) -> tuple[np.dtype[Any], Index]:
    return NUMPY_DTYPES[layout.dtype], layout.byte_strides


@functools.lru_cache(maxsize=_LAYOUTS)
def _reader(layout: Layout) -> Callable[[int], bytes]:
    if layout.count and min(layout.strides, default=0) < 0:
        raise ValueError(f"{layout} lies outside its memory")
    return reader(layout.dtype, layout.shape, layout.strides)
