"""Summaries of raw memory and of NumPy arrays."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tdbg.model.dtypes import ITEMSIZES, Array
from tdbg.model.summary import Summary
from tdbg.summaries import fallback, kernels
from tdbg.summaries.walk import simplify


def reader(
    dtype: str, shape: Sequence[int], strides: Sequence[int], *, _kernel: str = kernels.KERNEL
) -> kernels.Reader:
    """A function from the address of element [0, ..., 0] to the tensor's packed summary.

    `strides` are in elements. The function can be reused and shared between threads. It trusts the
    address: the caller keeps the memory alive during the call.
    """
    if dtype not in ITEMSIZES:
        raise ValueError(f"cannot summarize elements of type {dtype!r}")
    itemsize = ITEMSIZES[dtype]
    walk = simplify(shape, [stride * itemsize for stride in strides], itemsize)
    return kernels.plan(_kernel, dtype, walk)


def summarize(array: Array, *, _kernel: str = kernels.KERNEL) -> Summary:
    """The summary of an array of numbers."""
    array = np.asarray(array)
    read = _array_reader(_kernel, array.dtype, array.shape, array.strides)
    return Summary.unpack(read(array.ctypes.data))


@functools.lru_cache(maxsize=256)  # Planning takes longer than reading a small array.
def _array_reader(
    kernel: str, dtype: np.dtype[Any], shape: tuple[int, ...], strides: tuple[int, ...]
) -> kernels.Reader:
    walk = simplify(shape, strides, dtype.itemsize)
    if dtype.isnative and dtype.name in ITEMSIZES:
        return kernels.plan(kernel, dtype.name, walk)
    if np.can_cast(dtype, np.complex128, "same_kind"):
        # Swapped bytes, long double and the rarer ml_dtypes: NumPy knows how to convert them.
        return fallback.Plan(dtype, walk).read
    raise ValueError(f"cannot summarize elements of type {str(dtype)!r}")
