"""Summaries in NumPy alone, for installations without the C extension."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from tdbg.model.dtypes import Array
from tdbg.model.summary import ROW
from tdbg.summaries.walk import Walk

# Small enough for the float64 temporaries to stay in cache.
_CHUNK = 1 << 15
# Between this and its inverse, float64 values can be squared and summed without scaling.
_HUGE = 2.0**400


@dataclass(frozen=True, slots=True)
class Plan:
    """The counterpart of the extension's `Plan`."""

    dtype: np.dtype[Any]
    walk: Walk

    def read(self, address: int, /) -> bytes:
        totals = _Totals()
        if 0 not in self.walk.shape:
            with np.errstate(all="ignore"):
                for chunk in _chunks(self._view(address)):
                    totals.add(_as_float64(chunk))
        return totals.pack(self.walk.repeats)

    def _view(self, address: int) -> Array:
        if address == 0:
            raise ValueError("a tensor with elements cannot be at address 0")
        interface = {
            "version": 3,
            "data": (address + self.walk.offset, True),
            "typestr": f"|V{self.dtype.itemsize}",
            "shape": self.walk.shape,
            "strides": self.walk.strides,
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface)).view(self.dtype)


def _chunks(array: Array) -> Iterator[Array]:
    rows = _CHUNK // (array.size // len(array))
    if rows == 0:
        for row in array:
            yield from _chunks(row)
    else:
        for start in range(0, len(array), rows):
            yield array[start : start + rows]


def _as_float64(chunk: Array) -> Array:
    """A flat copy, which the caller may overwrite."""
    if chunk.dtype.kind == "c":
        return _magnitudes(chunk.astype(np.complex128).ravel())
    return chunk.astype(np.float64).ravel()


def _magnitudes(values: Array) -> Array:
    # The extension's formula, since np.abs and hypot round differently on each platform.
    real, imag = np.abs(values.real), np.abs(values.imag)
    larger = np.maximum(real, imag)
    scale = np.where(larger > _HUGE, 2.0**-600, np.where(larger < 1 / _HUGE, 2.0**600, 1.0))
    lengths = np.sqrt(np.square(real * scale) + np.square(imag * scale)) / scale
    return np.asarray(np.where(np.isfinite(larger), lengths.clip(max=sys.float_info.max), larger))


@dataclass(slots=True)
class _Totals:
    nan: int = 0
    neg_inf: int = 0
    pos_inf: int = 0
    negative: int = 0
    positive: int = 0
    finite: int = 0
    low: float = math.inf
    high: float = -math.inf
    # The mean is center + offset: one float64 is too coarse for data that varies in its last bits.
    center: float = 0.0
    offset: float = 0.0
    mean_abs: float = 0.0
    variance: float = 0.0

    def add(self, values: Array) -> None:
        low, high = float(values.min()), float(values.max())
        if not (math.isfinite(low) and math.isfinite(high)):
            self.nan += int(np.count_nonzero(np.isnan(values)))
            self.neg_inf += int(np.count_nonzero(values == -math.inf))
            self.pos_inf += int(np.count_nonzero(values == math.inf))
            values = values[np.isfinite(values)]
            if values.size == 0:
                return
            low, high = float(values.min()), float(values.max())
        self.negative += int(np.count_nonzero(values < 0))
        self.positive += int(np.count_nonzero(values > 0))
        self.low, self.high = min(self.low, low), max(self.high, high)
        if low == high:
            self._merge(values.size, low, 0.0, abs(low), 0.0)
        else:
            self._add_moments(values, max(-low, high))

    def _add_moments(self, values: Array, magnitude: float) -> None:
        unit = 1.0
        if not 1 / _HUGE < magnitude < _HUGE:
            unit = math.ldexp(0.5, math.frexp(magnitude)[1])
            values /= unit
        count = values.size
        mean_abs = min(float(np.abs(values).sum()) / count * unit, magnitude)
        center = min(max(float(values.sum()) / count, -magnitude / unit), magnitude / unit)
        values -= center
        offset = float(values.sum()) / count
        values -= offset
        variance = float(np.square(values, out=values).sum()) / count
        self._merge(count, center * unit, offset * unit, mean_abs, variance * unit * unit)

    def _merge(
        self, count: int, center: float, offset: float, mean_abs: float, variance: float
    ) -> None:
        before = self.finite
        self.finite += count
        if before == 0:
            self.center, self.offset = center, offset
            self.mean_abs, self.variance = mean_abs, variance
            return
        old, new = before / self.finite, count / self.finite
        self.mean_abs += (mean_abs - self.mean_abs) * new
        gap = (center - self.center) + (offset - self.offset)
        self.variance = self.variance * old + variance * new + (gap * old) * (gap * new)
        if math.isinf(gap):
            self.center = (self.center + self.offset) * old + (center + offset) * new
            self.offset = 0.0
        else:
            step = self.offset + gap * new
            moved = self.center + step
            self.center, self.offset = moved, step - (moved - self.center)

    def pack(self, repeats: int) -> bytes:
        zero = self.finite - self.negative - self.positive
        counts = (self.nan, self.neg_inf, self.pos_inf, self.negative, zero, self.positive)
        moments = [math.nan] * 5
        if self.finite:
            mean = min(max(self.center + self.offset, self.low), self.high)
            # Adding 0.0 turns -0.0 into 0.0, so that the order of the elements does not show.
            moments = [self.low + 0.0, self.high + 0.0, mean + 0.0, self.mean_abs, self.variance]
        return ROW.pack(*[count * repeats for count in counts], *moments)
