"""How an array's finite elements are distributed."""

from __future__ import annotations

import itertools
import math
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from tdbg.analysis import digits, ranges, scans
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
    finite = summary.count - summary.nonfinite
    if not finite:
        return []
    is_whole = array.dtype.kind in "biu"
    low, high = (Decimal(digits.extreme_text(x, array.dtype)) for x in (summary.min, summary.max))
    if low == high:
        return [Bin(low, high, finite)]
    step = max(round_step(high - low, most), Decimal(is_whole))
    edges = [step * n for n in range(math.floor(low / step), math.floor(high / step) + 2)]
    # A comparison for each edge is exact, and faster than a division and a count by bin.
    limits = [ranges.limit(edge, array.dtype, 1) for edge in edges[1:-1]]
    reaching = np.zeros(len(limits), np.int64)
    for piece in map(scans.real, scans.pieces_in_any_order(array, report)):
        reaching += np.array([np.count_nonzero(piece >= limit) for limit in limits], np.int64)
    totals = [finite, *(reaching - summary.pos_inf).tolist(), 0]
    width = Decimal(0) if is_whole and step == 1 else step
    pairs = zip(edges, itertools.pairwise(totals), strict=False)
    return [Bin(edge, edge + width, total - later) for edge, (total, later) in pairs]
