"""The memory that a replayed op is given, and how its results are taken over."""

from __future__ import annotations

from typing import Any

import numpy as np

from tdbg.analysis.replaying.spans import Span
from tdbg.analysis.replaying.variants import Variant
from tdbg.errors import ValueUnavailable
from tdbg.model.dtypes import FLOATS, Array
from tdbg.model.graph import Tensor


def blank(tensor: Tensor) -> Span:
    if tensor.layout.form:
        raise ValueUnavailable(f"{tensor.name} has no elements that tdbg reads: {tensor.layout}.")
    return Span.blank(tensor.layout.start, tensor.layout.stop)


def placeholder(tensor: Tensor) -> Array:
    return blank(tensor).array(tensor.layout)


def adopted(native: Any, array: Array, address: int, tensor: Tensor, taken: set[int]) -> Span:
    """An op's result. `taken` has the addresses of its inputs, and gets those of its outputs."""
    array, at = shaped(array, tensor), address or array.ctypes.data
    if at in taken:  # A later op may write to either of the two.
        return Span.of(array, tensor.layout)
    taken.add(at)
    span = Span.around(array, tensor.layout, at, is_own=True)
    if span.address == address:
        span.natives[tensor.layout] = native
    return span


def other_shape(tensor: Tensor) -> str:
    return f"replay gave another shape for {tensor.name} than was recorded."


def shaped(array: Array, tensor: Tensor) -> Array:
    if (shape := array.shape) == tensor.layout.shape:
        return array
    if not isinstance(tensor.node, Variant):
        raise ValueUnavailable(other_shape(tensor))
    raise ValueUnavailable(
        f"the shape of {tensor.name} depends on the data. It would now be {list(shape)}, and the "
        f"later ops were recorded for {list(tensor.layout.shape)}."
    )


def widened(array: Array, widen: bool) -> Array:
    return array.astype(np.float64) if widen and array.dtype.name in FLOATS else array
