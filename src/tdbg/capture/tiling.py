"""A tensor that was written piece by piece, as a bucket of gradients is, is known by its pieces."""

from __future__ import annotations

import math
from collections.abc import Sequence

from tdbg.capture.log import UNREAD, Value
from tdbg.model.layout import Layout
from tdbg.model.summary import FINITE_PREFIX, ROW


def is_tiled(whole: Layout, pieces: Sequence[Value]) -> bool:
    """Whether the pieces hold each of its elements once, and no other."""
    reached = whole.start
    for layout in sorted((piece.layout for piece in pieces), key=lambda layout: layout.start):
        if layout.start != reached or not layout.dense or layout.dtype != whole.dtype:
            return False
        reached = layout.stop
    return whole.dense and reached == whole.stop


def joined_row(pieces: Sequence[Value]) -> bytes | None:
    """The summary of them all, if each has one already and is finite."""
    rows = [piece.row for piece in pieces if piece.ready and piece.row is not UNREAD]
    if len(rows) < len(pieces) or not all(
        type(row) is bytes and row.startswith(FINITE_PREFIX) for row in rows
    ):
        return None
    *counts, lows, highs, means, magnitudes, variances = zip(*map(ROW.unpack, rows), strict=True)
    sizes = [piece.layout.count for piece in pieces]
    total = sum(sizes)

    def average(figures: Sequence[float]) -> float:
        return sum(size / total * figure for size, figure in zip(sizes, figures, strict=True))

    mean = average(means)
    variance = average(variances) + average([(each - mean) * (each - mean) for each in means])
    moments = min(lows), max(highs), mean, average(magnitudes), variance
    return ROW.pack(*map(sum, counts), *moments) if all(map(math.isfinite, moments)) else None
