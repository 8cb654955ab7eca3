"""The tensors that a script starts from: as literals where they are plain, else in a file."""

from __future__ import annotations

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from tdbg.frameworks.torch.repro.code import Code, dtype_of, listed, placement
from tdbg.model.dtypes import Array, largest

DATA_SUFFIX = ".pt"
LOAD = f'data = torch.load(Path(__file__).with_suffix("{DATA_SUFFIX}"), weights_only=True)'
_MOST_SPELLED_OUT = 4
_INFERRED = ("int64", "bool")  # from Python's numbers
_FACTORIES = dict.fromkeys(("0", "0.0", "False"), "zeros") | dict.fromkeys(
    ("1", "1.0", "True"), "ones"
)


def literal(array: Array, device: str) -> Code | None:
    """For an array of a few elements, or of one value throughout."""
    if array.itemsize == 1 and array.dtype.name.startswith("float"):
        return None
    named, shape = placement(array.dtype.name, device), list(array.shape)
    if not array.size:
        return Code(f"torch.empty({listed(shape, **named)})")
    first = array[(0,) * array.ndim]
    if array.size > 1 and array.tobytes() == first.tobytes() * array.size:
        if factory := _FACTORIES.get(repr(_number(first))):
            return Code(f"torch.{factory}({listed(shape, **named)})")
        return Code(f"torch.full({listed([shape, _number(first)], **named)})")
    if array.size > _MOST_SPELLED_OUT:
        return None
    if array.dtype.name in _INFERRED:
        del named["dtype"]
    return Code(f"torch.tensor({listed([_numbers(array)], **named)})")


def packed(arrays: Mapping[str, Array]) -> bytes:
    file = io.BytesIO()
    torch.save({name: _tensor(array) for name, array in arrays.items()}, file)
    return file.getvalue()


def _numbers(array: Any) -> Any:
    return [_numbers(row) for row in array] if array.ndim else _number(array[()])


def _number(element: Any) -> Any:
    """The shortest Python number that gives the element back."""
    if element.dtype.kind in "biuc":
        return element.item()
    exact = float(element)
    shorter = (float(f"{exact:.{digits}g}") for digits in range(3, 10))
    limit = largest(element.dtype.name)  # PyTorch refuses a number above it, however little.
    return next((x for x in shorter if abs(x) <= limit and type(element)(x) == element), exact)


def _tensor(array: Array) -> torch.Tensor:
    """In memory of its own, in the same order, since that decides how sums are rounded."""
    own = np.array(array, order="K" if all(array.strides) else "C")
    if own.dtype.type.__module__ != np.__name__:
        own = own.view(np.uint8 if own.itemsize == 1 else np.int16)
    return torch.from_numpy(own).view(dtype_of(array.dtype.name))
