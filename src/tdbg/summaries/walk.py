"""The cheapest order in which to visit a strided tensor's elements."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import NamedTuple


class Walk(NamedTuple):
    """At least one dimension, outermost first. Strides and the offset are in bytes."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int  # from element [0, ..., 0] to the lowest address
    repeats: int  # how many elements of the tensor each visited one stands for


def simplify(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> Walk:
    """Flip, sort and join dimensions, which is allowed because a summary ignores order."""
    if len(shape) != len(strides):
        raise ValueError(f"shape has {len(shape)} dimensions, but strides has {len(strides)}")
    if shape and min(shape) < 0:
        raise ValueError(f"shape {tuple(shape)} has a negative size")
    if 0 in shape:
        return Walk((0,), (itemsize,), 0, 1)

    offset, repeats, count, extent = 0, 1, 1, itemsize
    dims = []
    for size, stride in zip(shape, strides, strict=True):
        count *= size
        if stride == 0:
            repeats *= size
        elif size > 1:
            dims.append((abs(stride), size))
            extent += abs(stride) * (size - 1)
            if stride < 0:
                offset += stride * (size - 1)
    if count > sys.maxsize or extent > sys.maxsize:
        raise ValueError(f"a tensor of shape {tuple(shape)} with these strides is too large")

    sizes: list[int] = []
    steps: list[int] = []
    for stride, size in sorted(dims) or [(itemsize, 1)]:
        if sizes and stride == steps[-1] * sizes[-1]:
            sizes[-1] *= size
        else:
            sizes.append(size)
            steps.append(stride)
    return Walk(tuple(sizes[::-1]), tuple(steps[::-1]), offset, repeats)
