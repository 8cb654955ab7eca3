"""How an array's finite elements are distributed."""

from __future__ import annotations

import itertools
import math
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from tdbg.analysis.arrays import digits, ranges, scans
from tdbg.model.dtypes import Array
from tdbg.model.summary import Summary


class Bin(NamedTuple):
    """From `low` up to but not including `high`. If the two are equal, it holds that one value."""

    low: Decimal
    high: Decimal
    elements: int


def round_step(span: Decimal, most: int) -> Decimal:
    """The least of 1, 2 or 5 times a power of ten that covers `span` in `most` steps."""
    least = span / most
    steps = (Decimal(factor).scaleb(least.adjusted()) for factor in (1, 2, 5, 10))
    return next(step for step in steps if step >= least)


def histogram(
    array: Array, summary: Summary, most: int = 20, report: scans.Report = scans.unreported
) -> list[Bin]:
    """About `most` equal bins or fewer, with round edges. `summary` is the array's."""
    binner = Binner(array.dtype, summary, most)
    for piece in scans.pieces_in_any_order(array, report) if len(binner.edges) > 2 else ():
        binner.add(piece)
    return binner.bins()


class Binner:
    """Makes the histogram from pieces of an array, in any order."""

    def __init__(self, dtype: np.dtype[Any], summary: Summary, most: int) -> None:
        self._summary = summary
        self.edges, self._width = _edges(dtype, summary, most)
        # A comparison for each edge is exact, and faster than a division and a count by bin.
        self._limits = [ranges.limit(edge, dtype, 1) for edge in self.edges[1:-1]]
        self._reaching = np.zeros(len(self._limits), np.int64)

    def add(self, piece: Array) -> None:
        piece = scans.real(piece)
        self._reaching += np.array([np.count_nonzero(piece >= x) for x in self._limits], np.int64)

    def bins(self) -> list[Bin]:
        summary = self._summary
        finite = summary.count - summary.nonfinite
        totals = [finite, *(self._reaching - summary.pos_inf).tolist(), 0]
        pairs = zip(self.edges, itertools.pairwise(totals), strict=False)
        return [Bin(edge, edge + self._width, total - later) for edge, (total, later) in pairs]


def _edges(dtype: np.dtype[Any], summary: Summary, most: int) -> tuple[list[Decimal], Decimal]:
    """With the width of a bin, which is 0 if each holds one value."""
    if summary.count == summary.nonfinite:
        return [], Decimal(0)
    is_whole = dtype.kind in "biu"
    low, high = (Decimal(digits.extreme_text(x, dtype)) for x in (summary.min, summary.max))
    if low == high:
        return [low, high], Decimal(0)
    step = max(round_step(high - low, most), Decimal(is_whole))
    edges = [step * n for n in range(math.floor(low / step), math.floor(high / step) + 2)]
    return edges, Decimal(0) if is_whole and step == 1 else step
