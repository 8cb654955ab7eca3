"""What one pass over a tensor tells about it."""

from __future__ import annotations

import math
import operator
import struct
from dataclasses import dataclass

import numpy as np

COUNTS = ("nan", "neg_inf", "pos_inf", "negative", "zero", "positive")
MOMENTS = ("min", "max", "mean", "mean_abs", "variance")
counts_of, nonfinite_counts_of = operator.attrgetter(*COUNTS), operator.attrgetter(*COUNTS[:3])
figures_of = operator.attrgetter(*COUNTS, *MOMENTS)

# A packed summary is called a row. Kernels return rows, and recordings store them as they are.
ROW = struct.Struct("<6q5d")
ROW_DTYPE = np.dtype([(name, "<i8") for name in COUNTS] + [(name, "<f8") for name in MOMENTS])
FINITE_PREFIX = bytes(24)
NO_ROW = ROW.pack(0, 0, 0, -1, -1, -1, *[math.nan] * 5)


def row_of_number(x: float) -> bytes:
    if not math.isfinite(x):
        return ROW.pack(math.isnan(x), x < 0, x > 0, 0, 0, 0, *[math.nan] * 5)
    return ROW.pack(0, 0, 0, x < 0, x == 0, x > 0, x, x, x, abs(x), 0.0)


# It never changes, but a frozen one takes five times as long to make, and each tensor has one.
@dataclass(unsafe_hash=True, slots=True)
class Summary:
    """Counts of a tensor's elements, and statistics of the finite ones.

    The six counts add up to the number of elements. With no finite element, the statistics are
    NaN. `variance` is the population variance. A complex element counts as NaN if either part is,
    else as +Inf if either part is infinite, else by its magnitude.
    """

    nan: int
    neg_inf: int
    pos_inf: int
    negative: int
    zero: int
    positive: int
    min: float
    max: float
    mean: float
    mean_abs: float
    variance: float

    @classmethod
    def unpack(cls, row: bytes | bytearray) -> Summary:
        return cls(*ROW.unpack(row))

    @property
    def inf(self) -> int:
        return self.neg_inf + self.pos_inf

    @property
    def nonfinite(self) -> int:
        return self.nan + self.inf

    @property
    def count(self) -> int:
        return self.nonfinite + self.negative + self.zero + self.positive

    @property
    def magnitude(self) -> float:
        """The largest finite absolute value, or 0 if there is none."""
        return 0.0 if math.isnan(self.min) else max(abs(self.min), abs(self.max))

    @property
    def norm(self) -> float:
        """The Euclidean norm, which is not finite if any element is not."""
        if self.nonfinite or not self.count:
            return math.nan if self.nan else math.inf if self.inf else 0.0
        return self.finite_norm

    @property
    def finite_norm(self) -> float:
        """The Euclidean norm of the finite elements, or NaN if there is none."""
        finite = self.count - self.nonfinite
        return math.sqrt(finite) * math.hypot(math.sqrt(self.variance), self.mean)

    def agrees_with(self, other: Summary, tolerance: float = 0.0) -> bool:
        """Whether both can describe one tensor, whose elements may be off by `tolerance`."""
        exact = nonfinite_counts_of if tolerance else counts_of
        if exact(self) != exact(other):
            return False
        # Sums depend on the order of their terms, which depends on the layout.
        summing = max(tolerance, 1e-5) * self.mean_abs
        # Not every library rounds the square root in a complex magnitude correctly.
        ends = max(tolerance, 1e-15) * self.magnitude
        return not (
            abs(self.min - other.min) > ends
            or abs(self.max - other.max) > ends
            or abs(self.mean - other.mean) > summing
            or abs(self.mean_abs - other.mean_abs) > summing
        )


@dataclass(frozen=True, slots=True)
class Health:
    """As much of a summary's counts as a dump tells. The others are None."""

    is_nonfinite: bool | None
    nan: int | None = None
    neg_inf: int | None = None
    pos_inf: int | None = None
    negative: int | None = None
    zero: int | None = None
    positive: int | None = None
    count: int | None = None

    @classmethod
    def of(cls, summary: Summary) -> Health:
        counts = {name: getattr(summary, name) for name in (*COUNTS, "count")}
        return cls(summary.nonfinite > 0, **counts)

    @property
    def inf(self) -> int | None:
        return None if self.neg_inf is None or self.pos_inf is None else self.neg_inf + self.pos_inf

    @property
    def nonfinite(self) -> int | None:
        return None if self.nan is None or self.inf is None else self.nan + self.inf
