"""Makes a value that the user gave fit the tensor that it is to replace."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tdbg.errors import UsageError
from tdbg.model.dtypes import COMPLEX, INEXACT, INTEGERS, ITEMSIZES, NUMPY_DTYPES, Array, largest


def as_numbers(value: object) -> Array:
    """The value as an array of one of NumPy's own numeric types."""
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise UsageError(f"the value is no array of numbers: {error}") from None
    if array.dtype.name in ITEMSIZES and array.dtype.type.__module__ != np.__name__:
        return array.astype(np.float32)
    if array.dtype.kind == "O" and array.size and all(type(x) is int for x in array.flat):
        raise UsageError("the value has a whole number that no integer type holds.")
    if array.dtype.kind not in "biufc":
        kind = "text" if array.dtype.kind in "SU" else f"of type {type(value).__name__}"
        raise UsageError(f"the value is {kind}, and only numbers can be injected.")
    return array


def fitted(value: object, name: str, dtype: str, shape: Sequence[int]) -> Array:
    """A new array of this type and shape. A single number fills it."""
    array, shape = as_numbers(value), tuple(shape)
    if dtype not in ITEMSIZES:
        raise UsageError(f"{name} is of type {dtype}, which cannot be injected.")
    if array.shape not in ((), shape):
        raise UsageError(
            f"{name} has shape {list(shape)}, and the value has shape {list(array.shape)}. "
            "Give an array of that shape, or one number to fill it."
        )
    if array.dtype.kind == "c" and dtype not in COMPLEX:
        raise UsageError(f"{name} is {dtype}, and the value is complex.")
    if dtype not in INEXACT:
        _check_whole(array, name, dtype)
    with np.errstate(all="ignore"):
        cast = array.astype(NUMPY_DTYPES[dtype])
    if dtype in INEXACT and (lost := np.isfinite(array) & ~np.isfinite(cast)).any():
        raise UsageError(
            f"{name} is {dtype}, which holds nothing above {largest(dtype):.6g} in magnitude, "
            f"and the value has {array[lost].flat[0]}. For an infinity, write np.inf."
        )
    return np.array(np.broadcast_to(cast, shape), order="C")


def _check_whole(array: Array, name: str, dtype: str) -> None:
    if array.dtype.kind == "f" and (odd := ~np.isfinite(array) | (array != np.floor(array))).any():
        raise UsageError(f"{name} is {dtype}, and {array[odd].flat[0]} is no whole number.")
    limits = np.iinfo(dtype) if dtype in INTEGERS else None
    low, high = (limits.min, limits.max) if limits else (0, 1)
    # Python's integers compare exactly, where a float would round the limit of int64.
    for extreme in (int(array.min()), int(array.max())) if array.size else ():
        if not low <= extreme <= high:
            raise UsageError(f"{name} is {dtype}, which holds {low} to {high}, and not {extreme}.")
