"""Summaries of raw memory and of NumPy arrays."""

from __future__ import annotations

from collections.abc import Sequence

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
    walk = simplify(array.shape, array.strides, array.itemsize)
    if array.dtype.isnative and (name := array.dtype.name) in ITEMSIZES:
        read = kernels.plan(_kernel, name, walk)
    elif np.can_cast(array.dtype, np.complex128, "same_kind"):
        # Swapped bytes, long double and the rarer ml_dtypes: NumPy knows how to convert them.
        read = fallback.Plan(array.dtype, walk).read
    else:
        raise ValueError(f"cannot summarize elements of type {str(array.dtype)!r}")
    return Summary.unpack(read(array.ctypes.data))
