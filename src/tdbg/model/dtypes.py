"""Element types, by the names that NumPy and ml_dtypes give them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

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

_NATIVE = {name: np.dtype(name) for name in {*INEXACT, *INTEGERS, "bool"} - {"bfloat16", *_FLOAT8}}
ITEMSIZES = (
    dict.fromkeys(_FLOAT8, 1) | {"bfloat16": 2} | {n: t.itemsize for n, t in _NATIVE.items()}
)


class _NumpyDtypes(Mapping[str, np.dtype[Any]]):
    """Imports ml_dtypes only for its own types, as that takes most of a second."""

    def __getitem__(self, name: str) -> np.dtype[Any]:
        if name in _NATIVE or name not in ITEMSIZES:
            return _NATIVE[name]
        import ml_dtypes

        dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
        return dtype

    def __contains__(self, name: object) -> bool:
        return name in ITEMSIZES

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(ITEMSIZES))

    def __len__(self) -> int:
        return len(ITEMSIZES)


NUMPY_DTYPES = _NumpyDtypes()


def computable(array: Array) -> Array:
    """The array in a type that NumPy's functions and files know. float32 holds the narrow ones."""
    return array if array.dtype.type.__module__ == np.__name__ else array.astype(np.float32)


def largest(dtype: str) -> float:
    """The largest finite value of a floating-point or complex type."""
    return float(_limits(dtype).max)


def smallest(dtype: str) -> float:
    """The smallest positive value of a floating-point or complex type."""
    return float(_limits(dtype).smallest_subnormal)


def _limits(dtype: str) -> Any:
    if dtype in _NATIVE:
        return np.finfo(_NATIVE[dtype])
    import ml_dtypes

    return ml_dtypes.finfo(NUMPY_DTYPES[dtype])
