"""Looking through a tensor that need not be in memory, a little at a time.

A position counts the tensor's elements in row-major order.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from tdbg.analysis.arrays import scans
from tdbg.analysis.arrays.histograms import Binner
from tdbg.analysis.arrays.tiles import Tiler
from tdbg.model.dtypes import Array, computable
from tdbg.model.layout import Index
from tdbg.model.summary import Summary

_SPAN = 2**18  # elements


class Readable(Protocol):
    @property
    def shape(self) -> Index: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    def at(self, positions: Array) -> Array: ...
    def span(self, start: int, stop: int) -> Array: ...


class InMemory:
    def __init__(self, array: Array) -> None:
        self.shape, self.dtype = array.shape, array.dtype
        # Flattening any other array would copy all of it.
        self._flat: Any = array.reshape(-1) if array.flags.c_contiguous else array.flat

    def at(self, positions: Array) -> Array:
        return np.asarray(self._flat[positions])

    def span(self, start: int, stop: int) -> Array:
        return np.asarray(self._flat[start:stop])


def spans(values: Readable) -> Iterator[Array]:
    return (values.span(*ends) for ends in _cut(0, math.prod(values.shape)))


def next_bad(values: Readable, position: int | None, *, backwards: bool = False) -> int | None:
    """The nearest NaN or Inf after `position`, or before it, going on from the other end."""
    size = math.prod(values.shape)
    split = 0 if position is None else position + (not backwards)
    cuts = [*_cut(split, size), *_cut(0, split)]
    for start, stop in reversed(cuts) if backwards else cuts:
        if (found := np.flatnonzero(~np.isfinite(computable(values.span(start, stop))))).size:
            return start + int(found[-1 if backwards else 0])
    return None


class Survey:
    """The map and the histogram of a tensor that has an element."""

    def __init__(
        self, values: Readable, summary: Summary, most_tiles: tuple[int, int], most_bins: int
    ) -> None:
        self._values = values
        self.tiler = Tiler(values.shape, *most_tiles)
        self.binner = Binner(values.dtype, summary, most_bins)
        self.done, self.size = 0, math.prod(values.shape)

    def advance(self) -> None:
        """By one piece. If that cannot be read, the next call fails too."""
        columns = self.tiler.columns
        length = _SPAN // columns * columns or min(_SPAN, columns - self.done % columns)
        piece = self._values.span(self.done, min(self.done + length, self.size))
        self.tiler.add(self.done, piece.reshape(-1, min(columns, length)))
        self.binner.add(piece)
        self.done += piece.size

    def peak(self, row: int, column: int) -> int:
        """The position of the element that a tile of the map stands for."""
        tiler = self.tiler
        top, left = row * tiler.height, column * tiler.width
        height, width = min(tiler.height, tiler.rows - top), min(tiler.width, tiler.columns - left)
        best, largest = 0, -1.0
        for start, stop in _cut(0, height * width):
            rows, columns = np.divmod(np.arange(start, stop), width)
            positions = (top + rows) * tiler.columns + left + columns
            sizes = np.abs(scans.real(self._values.at(positions)), dtype=np.float64)
            at = int(np.argmax(sizes))  # It takes the first NaN for the largest.
            if np.isnan(sizes[at]):
                return int(positions[at])
            if sizes[at] > largest:
                best, largest = int(positions[at]), sizes[at]
        return best


def _cut(start: int, stop: int) -> Iterator[tuple[int, int]]:
    return ((first, min(first + _SPAN, stop)) for first in range(start, stop, _SPAN))
