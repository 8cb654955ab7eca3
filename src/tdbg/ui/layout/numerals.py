"""Columns of numbers that line up at their points."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from tdbg.analysis.arrays import digits
from tdbg.model.summary import Summary

_WHOLE_PART = re.compile(r"[-+]?[\dNI]\d*")  # Of NaN and Inf, the first letter stands for it.


class Field(NamedTuple):
    """The cells before a number's point, and in all."""

    point: int
    width: int

    def indent(self, text: str) -> int:
        """A text with no room to line up, such as a long title, comes as near as it can."""
        return max(min(self.point - _before_point(text), self.width - len(text)), 0)

    def pad(self, text: str) -> str:
        return (" " * self.indent(text) + text).ljust(self.width)

    def at_least(self, width: int) -> Field:
        more = max(width - self.width, 0)
        return Field(self.point + more, self.width + more)


def measured(texts: Iterable[str]) -> Field:
    point = fraction = longest = 0
    for text in texts:
        longest = max(longest, len(text))
        if text[-1] not in "Nf":
            before = _before_point(text)
            point, fraction = max(point, before), max(fraction, len(text) - before)
    return Field(point, point + fraction).at_least(longest)


def foreseen(dtype: np.dtype[Any], summary: Summary, precision: int) -> Field:
    """A field that holds any element with this summary, found without reading one."""
    if dtype.kind == "b":
        return measured(["False"])
    if dtype.kind in "iu":
        return measured([str(int(summary.min)), str(int(summary.max))])
    if dtype.kind == "c":
        part = np.empty(0, dtype).real.dtype
        longest = max(2 + digits.longest_fraction(part, precision), 1 + digits.plain_digits(part))
        return Field(2 * longest + 1, 2 * longest + 1)
    # Rounding can add a digit, as from 9.6 to 10.
    whole = len(str(math.ceil(min(summary.magnitude * 1.5, 1e40))))
    point = 1 + min(whole, digits.plain_digits(dtype))
    return Field(point, point + digits.longest_fraction(dtype, precision))


def _before_point(text: str) -> int:
    """All of a word or of a complex number, so that those line up at their ends."""
    match = _WHOLE_PART.match(text)
    return len(text) if match is None or text[-1] == "j" else match.end()
