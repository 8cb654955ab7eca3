"""The elements of TensorFlow's tensors, on the host."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow as tf

from tdbg.capture import arrays
from tdbg.capture.arrays import Sight
from tdbg.frameworks.tensorflow import internals
from tdbg.model.dtypes import ITEMSIZES, Array

_TYPES = [each for each in vars(tf.dtypes).values() if isinstance(each, tf.DType)]
NAMES = {each.as_datatype_enum: each.name for each in _TYPES if each.name in ITEMSIZES}
INEXACT = frozenset(each.as_datatype_enum for each in _TYPES if each.is_floating or each.is_complex)


def look(tensor: Any, needs_summary: bool = True) -> Sight:
    """On the CPU it shares the tensor's memory, and TensorFlow then copies before it writes."""
    if tensor._datatype_enum() not in NAMES:
        return arrays.formless(tensor.dtype.name, tensor._shape_tuple(), "no numbers")
    return arrays.sight_of(on_host(tensor), needs_summary)


def has_numbers(tensor: Any) -> bool:
    return type(tensor) is internals.EagerTensor and tensor._datatype_enum() in NAMES


def on_host(tensor: Any) -> Array:
    return np.asarray(tensor._numpy_internal())


def size_of(tensor: Any) -> int:
    """In bytes."""
    name = NAMES.get(tensor._datatype_enum())
    return int(tensor._num_elements()) * ITEMSIZES[name] if name else 0


def is_on_cpu(tensor: Any) -> bool:
    return "CPU" in tensor.backing_device


def share_memory(one: Any, other: Any) -> bool:
    if one._datatype_enum() in NAMES and one._rank() and is_on_cpu(one):
        return bool(np.may_share_memory(one._numpy_internal(), other._numpy_internal()))
    return memory_of(one) == memory_of(other)


def memory_of(tensor: Any) -> object:
    """While two tensors live, this is equal for them only if they show the same memory."""
    dtype, shape = tensor._datatype_enum(), tensor._shape_tuple()
    if dtype not in NAMES or not is_on_cpu(tensor):
        return id(tensor)
    try:  # NumPy would get a copy of a scalar.
        array = on_host(tensor) if shape else np.asarray(memoryview(tensor))
    except (ValueError, BufferError):
        return id(tensor)
    return arrays.address(array), dtype, shape
