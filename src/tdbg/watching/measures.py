"""The formulas behind the conditions' parameters, in double precision.

Where a formula needs the elements, the summaries still bound its result. That settles most checks
of a healthy model without reading a value.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from tdbg.model.dtypes import Array
from tdbg.watching import batch
from tdbg.watching.batch import Batch

Settings = Mapping[str, float]
Bounds = tuple[Array, Array]

_CHUNK = 2**15  # elements, so that the copy in double precision stays in the cache
_SLACK = 1e-4  # for the rounding in a summary's sums


class Measure(NamedTuple):
    """`exact` takes the values, and with `needs_previous` those of the step before too."""

    quantity: str
    bounds: Callable[[Batch, Settings], Bounds]
    exact: Callable[..., float] | None = None
    needs_previous: bool = False


def _of_summary(quantity: str, statistic: batch.Statistic) -> Measure:
    def bounds(given: Batch, settings: Settings) -> Bounds:
        measured = statistic(given.rows)
        return measured, measured

    return Measure(quantity, bounds)


def _chunks(*arrays: Array) -> Iterator[list[Array]]:
    flat = [array.reshape(-1) for array in arrays]
    for start in range(0, flat[0].size, _CHUNK):
        pieces = [array[start : start + _CHUNK] for array in flat]
        yield [piece.astype(complex if piece.dtype.kind == "c" else float) for piece in pieces]


def _range(settings: Settings) -> tuple[float, float]:
    return settings["range_start_inclusive"], settings["range_end_inclusive"]


def _in_range_bounds(given: Batch, settings: Settings) -> Bounds:
    rows, (start, end) = given.rows, _range(settings)
    low, high, tiny = rows["min"], rows["max"], np.nextafter(0, 1)
    signs = (
        (rows["negative"], low, np.minimum(high, -tiny)),
        (rows["zero"], 0, 0),
        (rows["positive"], np.maximum(low, tiny), high),
    )
    least = sum(count * ((start <= a) & (b <= end)) for count, a, b in signs)
    most = sum(count * ((start <= b) & (a <= end)) for count, a, b in signs)
    # Chebyshev's inequality, about the middle of the range.
    spread = rows["variance"] + (rows["mean"] - (start / 2 + end / 2)) ** 2
    rounding = _SLACK * batch.max_abs(rows)
    inside = 1 - ((np.sqrt(spread) + rounding) / np.float64(end / 2 - start / 2)) ** 2
    lower = np.fmax(batch.percentage(np.asarray(least), rows), 100 * inside)
    upper = batch.percentage(np.asarray(most), rows)
    return np.minimum(lower, upper), upper


def _in_range(settings: Settings, values: Array) -> float:
    start, end = _range(settings)
    reals = (abs(x) if x.dtype.kind == "c" else x for (x,) in _chunks(values))
    return 100 * sum(np.count_nonzero((start <= x) & (x <= end)) for x in reals) / values.size


def _update_ratio_bounds(given: Batch, settings: Settings) -> Bounds:
    now, before = given.rows["mean_abs"], given.previous["mean_abs"]
    scale, rounding = before + settings["epsilon"], _SLACK * (now + before)
    return np.maximum(abs(now - before) - rounding, 0) / scale, (now + before + rounding) / scale


def _update_ratio(settings: Settings, values: Array, previous: Array) -> float:
    change = size = np.float64(0)
    for x, p in _chunks(values, previous):
        change, size = change + abs(x - p).sum(), size + abs(p).sum()
    return float(change and change / (size + settings["epsilon"] * values.size))


def _relative_change_bounds(given: Batch, settings: Settings) -> Bounds:
    """Some element has moved at least as far as the largest or the smallest has."""
    rows, previous = given.rows, given.previous
    moved = np.maximum(*(abs(rows[end] - previous[end]) for end in ("min", "max")))
    least = np.fmax((moved - settings["atol"]) / batch.max_abs(previous), 0)
    return least * (1 - _SLACK), np.full(len(rows), np.inf)


def _relative_change(settings: Settings, values: Array, previous: Array) -> float:
    """The smallest rtol with which every element is close to what it was."""
    ratios = ((abs(x - p) - settings["atol"]) / abs(p) for x, p in _chunks(values, previous))
    return max(float(np.fmax.reduce(ratio, initial=0)) for ratio in ratios)


MAX, MIN, MEAN, MEAN_ABS = (
    _of_summary(name, batch.OF_FINITE[name]) for name in ("max", "min", "mean", "mean_abs")
)
SPAN = _of_summary("max - min", lambda rows: rows["max"] - rows["min"])
ZEROS = _of_summary("% of zeros", lambda rows: batch.percentage(rows["zero"], rows))
IN_RANGE = Measure("% in range", _in_range_bounds, _in_range)
UPDATE_RATIO = Measure("update ratio", _update_ratio_bounds, _update_ratio, True)
RELATIVE_CHANGE = Measure("relative change", _relative_change_bounds, _relative_change, True)
