"""Stretches of a buffer's bytes, in which replay lays tensors out as the program had them."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tdbg.model.dtypes import NUMPY_DTYPES, Array
from tdbg.model.layout import Index, Layout
from tdbg.model.summary import Summary
from tdbg.summaries import reader

_ALIGNMENT = 64  # Vector kernels may round differently at another alignment.
_LAYOUTS = 4096  # A step's tensors share a few hundred.


class Span(NamedTuple):
    data: Array
    start: int  # the position in the buffer of the first byte of `data`

    @classmethod
    def blank(cls, start: int, stop: int, allocate: Callable[..., Array] = np.zeros) -> Span:
        raw = allocate(stop - start + _ALIGNMENT, np.uint8)
        skip = (start - raw.ctypes.data) % _ALIGNMENT
        return cls(raw[skip : skip + stop - start], start)

    @classmethod
    def of(cls, array: Array, layout: Layout) -> Span:
        """A copy of `array`, which has the layout's shape or its stored shape."""
        span = cls.blank(layout.start, layout.stop, np.empty if layout.dense else np.zeros)
        span.put(array, layout)
        return span

    @classmethod
    def around(cls, array: Array, layout: Layout) -> Span:
        """As `of`, for an array that nothing will write: if it lies right, it is not copied."""
        lies_right = (
            layout.dense
            and layout.count > 1
            and (array.dtype, array.strides) == _in_numpy(layout)
            and (array.ctypes.data - layout.start) % _ALIGNMENT == 0
        )
        if not lies_right:
            return cls.of(array, layout)
        return cls(array.ravel("K").view(np.uint8), layout.start)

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

    def put(self, array: Array, layout: Layout) -> None:
        unrepeated: Any = ... if layout.dense else (*map(slice, layout.stored_shape), ...)
        self.array(layout)[unrepeated] = array[unrepeated]

    def summary(self, layout: Layout) -> Summary:
        return Summary.unpack(_reader(layout)(self.array(layout).ctypes.data))


@functools.lru_cache(maxsize=_LAYOUTS)
def _in_numpy(layout: Layout) -> tuple[np.dtype[Any], Index]:
    return NUMPY_DTYPES[layout.dtype], layout.byte_strides


@functools.lru_cache(maxsize=_LAYOUTS)
def _reader(layout: Layout) -> Callable[[int], bytes]:
    return reader(layout.dtype, layout.shape, layout.strides)
