"""Ranges of values, and which elements lie in them."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from tdbg.analysis.arrays import digits, scans
from tdbg.errors import UsageError
from tdbg.model.dtypes import Array

_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d{1,4})?|inf(inity)?)", re.I | re.ASCII)
_PAIR = r"\[([^][,]*),([^][,]*)\]"
_BEYOND_INTEGERS = Decimal(2**65)

# The bounds of ranges, as numbers to compare with what `scans.real` gives.
Limits = Sequence[tuple[Any, Any]]


class Range(NamedTuple):
    """Both ends belong to it."""

    low: Decimal
    high: Decimal

    def __str__(self) -> str:
        return f"[{_bound_text(self.low)}, {_bound_text(self.high)}]"


def parse(text: str) -> list[Range]:
    """Such as "[-1, 1]" or "[[-inf, -1], [1, inf]]"."""
    several = rf"{_PAIR}(\s*,\s*{_PAIR})*"
    if not re.fullmatch(rf"{several}|\[\s*{several}\s*\]", text.strip()):
        raise UsageError(f"{text!r} is no range. Write [-1, 1], or [[-inf, -1], [1, inf]].")
    ranges = [Range(_bound(low), _bound(high)) for low, high in re.findall(_PAIR, text)]
    for each in ranges:
        if each.low > each.high:
            raise UsageError(f"{each} is empty: the lower bound comes first.")
    return ranges


def limits(ranges: Sequence[Range], dtype: np.dtype[Any]) -> Limits:
    return [(limit(low, dtype, 1), limit(high, dtype, -1)) for low, high in ranges]


def limit(bound: Decimal, dtype: np.dtype[Any], direction: int) -> Any:
    """The nearest number from `bound` on, up (1) or down (-1), that compares without rounding.

    An element that is printed as the bound counts as equal to it, as float32's 0.1 does to 0.1.
    """
    if dtype.kind in "biu":
        bound = max(min(bound, _BEYOND_INTEGERS), -_BEYOND_INTEGERS)
        return math.ceil(bound) if direction > 0 else math.floor(bound)
    number, compared = float(bound), scans.real(np.empty(0, dtype)).dtype.type
    with np.errstate(all="ignore"):
        if dtype.kind != "c" and float(digits.float_text(own := dtype.type(number))) == number:
            number = float(own)
        nearest = compared(number)
        is_short = (float(nearest) - number) * direction < 0
        return np.nextafter(nearest, compared(direction * math.inf)) if is_short else nearest


def within(array: Array, bounds: Limits) -> Array:
    values, mask = scans.real(array), np.zeros(array.shape, bool)
    for low, high in bounds:
        mask |= (values >= low) & (values <= high)
    return mask


def count_within(array: Array, bounds: Limits, report: scans.Report = scans.unreported) -> int:
    pieces = scans.pieces_in_any_order(array, report)
    return sum(int(np.count_nonzero(within(piece, bounds))) for piece in pieces)


def _bound(text: str) -> Decimal:
    if not _NUMBER.fullmatch(word := text.strip().replace("np.", "")):
        raise UsageError(f"{text.strip()!r} is no bound. Write a number, inf or -inf.")
    return Decimal(word)


def _bound_text(bound: Decimal) -> str:
    return digits.decimal_text(bound) if bound.is_finite() else "inf" if bound > 0 else "-inf"
