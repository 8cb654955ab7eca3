"""Passes over an array of any size. They work in pieces, take little memory and can stop."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import numpy as np

from tdbg.model.dtypes import Array, computable
from tdbg.model.summary import COUNTS, Summary
from tdbg.summaries import summarize

# Is told how many elements of how many are done. It may raise, to end the pass.
Report = Callable[[int, int], None]

_PIECE = 2**18  # elements; the temporaries of a piece stay in the processor's cache


def unreported(done: int, total: int) -> None:
    pass


def pieces(array: Array, report: Report = unreported) -> Iterator[tuple[int, Array]]:
    """Views that cover the array in row-major order, each with its first element's position.

    A piece is some whole rows, or a part of one row.
    """
    done = 0
    for piece in _split(np.atleast_1d(array)):
        report(done, array.size)
        yield done, piece
        done += piece.size


def pieces_in_any_order(array: Array, report: Report = unreported) -> Iterator[Array]:
    """They follow the memory, which is much faster for a transposed array."""
    order = sorted(range(array.ndim), key=lambda dimension: -abs(array.strides[dimension]))
    return (piece for _, piece in pieces(array.transpose(order), report))


def real(array: Array) -> Array:
    """As real numbers that NumPy is fast with. A complex one counts by its magnitude."""
    if array.dtype.kind == "c":
        with np.errstate(all="ignore"):
            return np.where(np.isnan(array), np.nan, np.abs(array.astype(np.complex128)))
    if array.dtype.kind == "b":
        return array.astype(np.uint8)
    return array.astype(np.float32) if array.dtype == np.float16 else computable(array)


def summary_of(array: Array, report: Report = unreported) -> Summary:
    if array.size <= _PIECE:
        return summarize(array)
    return _merged([summarize(piece) for piece in pieces_in_any_order(array, report)])


def first_bad(array: Array, summary: Summary, report: Report = unreported) -> int | None:
    """The position of the first NaN, or else of the first Inf."""
    is_bad = np.isnan if summary.nan else np.isinf
    for start, piece in pieces(array, report) if summary.nonfinite else ():
        if (mask := is_bad(computable(piece))).any():
            return start + int(np.argmax(mask))
    return None


def _split(array: Array) -> Iterator[Array]:
    if array.size <= _PIECE:
        yield array
    elif rows := _PIECE // (array.size // len(array)):
        yield from (array[start : start + rows] for start in range(0, len(array), rows))
    else:
        for row in array:
            yield from _split(row)


def _merged(summaries: list[Summary]) -> Summary:
    nan, neg_inf, pos_inf, *signs = (sum(getattr(s, name) for s in summaries) for name in COUNTS)
    negative, zero, positive = signs
    shares = [(s, (s.count - s.nonfinite) / sum(signs)) for s in summaries if s.count > s.nonfinite]
    low = high = mean = mean_abs = variance = math.nan
    if shares:
        low, high = min(s.min for s, _ in shares), max(s.max for s, _ in shares)
        mean = min(max(sum(s.mean * share for s, share in shares), low), high)
        mean_abs = sum(s.mean_abs * share for s, share in shares)
        variance = sum(
            (s.variance + (s.mean - mean) * (s.mean - mean)) * share for s, share in shares
        )
    return Summary(
        nan, neg_inf, pos_inf, negative, zero, positive, low, high, mean, mean_abs, variance
    )
