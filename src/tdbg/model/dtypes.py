"""Element types, by the names that NumPy and ml_dtypes give them."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]

_FLOAT8 = (
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float8_e8m0fnu",
)
FLOATS = frozenset({"float64", "float32", "float16", "bfloat16", *_FLOAT8})
COMPLEX = frozenset({"complex64", "complex128"})
INEXACT = FLOATS | COMPLEX
INTEGERS = frozenset(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))

NUMPY_DTYPES: dict[str, np.dtype[Any]] = {
    name: np.dtype(getattr(ml_dtypes, name, name)) for name in sorted({*INEXACT, *INTEGERS, "bool"})
}


def largest(dtype: str) -> float:
    """The largest finite value of a floating-point or complex type."""
    return float(ml_dtypes.finfo(NUMPY_DTYPES[dtype]).max)


def smallest(dtype: str) -> float:
    """The smallest positive value of a floating-point or complex type."""
    return float(ml_dtypes.finfo(NUMPY_DTYPES[dtype]).smallest_subnormal)
