"""How two arrays differ, element by element. Beside the result, it takes only pieces of memory."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from tdbg.analysis import wording
from tdbg.analysis.arrays import scans, slices
from tdbg.errors import UsageError
from tdbg.model import dtypes
from tdbg.model.dtypes import Array, computable
from tdbg.model.layout import Index
from tdbg.model.summary import Summary

_SAFE_IN_INT64 = 2**62  # with room for the rounding of a summary's extremes


class ShapesDiffer(UsageError):
    """Two tensors have no elements in common to compare."""


class Counts(NamedTuple):
    """Each pair of elements counts once. The first three are of pairs that are both finite."""

    equal: int = 0
    tolerated: int = 0
    different: int = 0
    became_nonfinite: int = 0
    became_finite: int = 0
    other_nonfinite: int = 0  # such as Inf against NaN
    same_nonfinite: int = 0

    @property
    def nonfinite_changes(self) -> int:
        return self.became_nonfinite + self.became_finite + self.other_nonfinite

    @property
    def changes(self) -> int:
        return self.different + self.nonfinite_changes


class Change(NamedTuple):
    """One pair of elements, each in its own dtype. `at` is an index of the whole arrays."""

    at: Index
    current: np.generic
    other: np.generic
    difference: np.generic


class Difference(NamedTuple):
    """`values` are current minus other, and 0 where that is no larger than `bound`.

    `largest` are the largest changes between finite elements, in falling order. `nonfinite` are
    the first changes to or from NaN or Inf.
    """

    values: Array
    summary: Summary
    bound: float
    counts: Counts
    largest: list[Change]
    nonfinite: list[Change]


def between(
    current: Array,
    other: Array,
    *,
    selection: slices.Selection | None = None,
    tolerance: float = 0,
    most_listed: int = 5,
    report: scans.Report = scans.unreported,
) -> Difference:
    """The difference of the selected elements.

    `tolerance` is a percentage of the largest finite difference of the whole arrays, as in
    MindInsight, so a slice changes no element. Equal infinities differ by 0, and NaN stays NaN.
    """
    if current.shape != other.shape:
        shapes = " and ".join(wording.index(array.shape) for array in (current, other))
        raise ShapesDiffer(f"the shapes {shapes} differ, so no elements can be compared.")
    selection = selection or slices.select(current.shape)
    dtype = _difference_dtype(current, other, report)
    bound = _bound(current, other, dtype, tolerance, report)
    current, other = selection.of(current), selection.of(other)
    values = np.empty(current.shape, dtype)
    flat, tally = values.reshape(-1), _Tally(bound, most_listed)
    for start, ours, theirs in _pairs(current, other, report):
        piece = flat[start : start + ours.size]
        piece[:] = _subtracted(ours, theirs, dtype)
        tally.add(start, ours, theirs, piece)
        if bound:
            piece[_magnitudes(piece) <= bound] = 0

    def change(position: int) -> Change:
        at = np.unravel_index(position, values.shape)
        return Change(selection.index_at(position), current[at], other[at], values[at])

    return Difference(
        values,
        scans.summary_of(values, report),
        bound,
        Counts(**tally.counts),
        list(map(change, tally.largest)),
        list(map(change, tally.nonfinite)),
    )


def least_change(current: Summary, other: Summary) -> float:
    """Some element of two finite tensors differs by this much or more, as their extremes do."""
    if current.nonfinite or other.nonfinite or not current.count:
        return 0.0
    return max(abs(current.min - other.min), abs(current.max - other.max))


class _Tally:
    """Counts the pairs of each piece, and remembers the positions of those to list."""

    def __init__(self, bound: float, most: int) -> None:
        self.counts: Counter[str] = Counter()
        self.nonfinite: list[int] = []
        self._bound, self._most = bound, most
        self._leaders: list[tuple[float, int]] = []  # negated magnitudes and positions, sorted

    @property
    def largest(self) -> list[int]:
        return [position for _, position in self._leaders]

    def add(self, start: int, ours: Array, theirs: Array, difference: Array) -> None:
        is_finite, was_finite = np.isfinite(ours), np.isfinite(theirs)
        both, magnitudes = is_finite & was_finite, _magnitudes(difference)
        if not both.all():
            is_same = ~both & ((ours == theirs) | (np.isnan(ours) & np.isnan(theirs)))
            self._count(
                became_nonfinite=was_finite & ~is_finite,
                became_finite=is_finite & ~was_finite,
                other_nonfinite=~(is_finite | was_finite | is_same),
                same_nonfinite=is_same,
            )
            changed = np.flatnonzero(~(both | is_same))[: self._most - len(self.nonfinite)]
            self.nonfinite += (start + changed).tolist()
        is_equal, is_different = both & (magnitudes == 0), both & (magnitudes > self._bound)
        self._count(
            equal=is_equal, different=is_different, tolerated=both & ~(is_equal | is_different)
        )
        if self._most:
            self._rank(start, magnitudes, is_different)

    def _count(self, **masks: Array) -> None:
        self.counts.update({name: int(np.count_nonzero(mask)) for name, mask in masks.items()})

    def _rank(self, start: int, magnitudes: Array, is_different: Array) -> None:
        """Among equal ones, the first stay."""
        if len(self._leaders) == self._most:
            is_different = is_different & (magnitudes > -self._leaders[-1][0])
        places = np.flatnonzero(is_different)
        if len(places) > self._most:
            sizes = magnitudes[places]
            places = places[sizes >= np.partition(sizes, -self._most)[-self._most]]
        places = places[np.argsort(-magnitudes[places], kind="stable")[: self._most]]
        found = zip((-magnitudes[places]).tolist(), (start + places).tolist(), strict=True)
        self._leaders = sorted([*self._leaders, *found])[: self._most]


def _difference_dtype(current: Array, other: Array, report: scans.Report) -> np.dtype[Any]:
    """The narrowest type in which the difference neither wraps nor overflows, if there is one."""
    common = np.result_type(*(computable(np.empty(0, a.dtype)) for a in (current, other)))
    if common.kind == "b":
        return np.dtype(np.int8)
    if common.kind in "iu" and common.itemsize < 8:
        return np.dtype(f"i{2 * common.itemsize}")
    wide = np.result_type(common, np.float64)
    narrow = np.dtype(np.int64) if common.kind in "iu" else np.result_type(common, np.float32)
    if narrow == wide:
        return wide
    ours, theirs = (scans.summary_of(array, report) for array in (current, other))
    if narrow.kind == "i":
        overflows = max(ours.max - theirs.min, theirs.max - ours.min) > _SAFE_IN_INT64
    else:
        overflows = ours.magnitude + theirs.magnitude > dtypes.largest(narrow.name)
    return wide if overflows else narrow


def _bound(
    current: Array, other: Array, dtype: np.dtype[Any], tolerance: float, report: scans.Report
) -> float:
    largest: float = 0
    for _, ours, theirs in _pairs(current, other, report) if tolerance else ():
        sizes = _magnitudes(_subtracted(ours, theirs, dtype))
        largest = max(largest, sizes.max(initial=0, where=np.isfinite(sizes)).item())
    # In floats, 29% of 100 would be just below 29.
    exact = Fraction(str(tolerance)) * Fraction(largest) / 100
    return math.floor(exact) if dtype.kind == "i" else float(exact)


def _pairs(
    current: Array, other: Array, report: scans.Report
) -> Iterator[tuple[int, Array, Array]]:
    """Flat pieces of both, each with its first element's position."""
    both = zip(scans.pieces(current, report), scans.pieces(other), strict=True)
    for (start, ours), (_, theirs) in both:
        yield start, computable(ours).reshape(-1), computable(theirs).reshape(-1)


def _subtracted(ours: Array, theirs: Array, dtype: np.dtype[Any]) -> Array:
    if dtype.kind == "f" and np.result_type(ours, theirs).kind in "iu":
        # As floats, neighbours above 2**53 would be equal.
        high, low = np.maximum(ours, theirs), np.minimum(ours, theirs)
        gaps = (high.astype(np.uint64) - low.astype(np.uint64)).astype(dtype)
        return np.where(ours < theirs, -gaps, gaps)
    with np.errstate(all="ignore"):
        difference: Array = np.subtract(ours, theirs, dtype=dtype, casting="unsafe")
    if dtype.kind != "i":
        difference[ours == theirs] = 0
    return difference


def _magnitudes(difference: Array) -> Array:
    """In 64 bits, so that a bound is not rounded to meet them."""
    if difference.dtype.kind == "c":
        return scans.real(difference)
    return np.abs(difference, dtype=np.int64 if difference.dtype.kind == "i" else np.float64)
