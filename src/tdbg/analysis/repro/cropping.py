"""Where every op works element by element, the elements around the fault are data enough."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from tdbg.model.dtypes import Array
from tdbg.model.graph import Tensor
from tdbg.model.layout import Index
from tdbg.model.op import Kind, Trait
from tdbg.model.sketch import Fault, Sketch

_LARGE_BYTES = 2**20
_MOST_ELEMENTS = 1024


def cropped(sketch: Sketch) -> Sketch:
    """The sketch on a part of its data, if that is large and nothing depends on the rest."""
    fault = sketch.goal
    is_large = sum(array.nbytes for array in sketch.given.values()) > _LARGE_BYTES
    if not isinstance(fault, Fault) or not fault.at or not is_large or sketch.random_states:
        return sketch
    shape = fault.tensor.layout.shape
    if not all(_is_elementwise(t) for t in sketch.computed) or not all(
        _broadcasts(tensor.layout.shape, shape) for tensor in sketch.given
    ):
        return sketch
    box = _box(shape, fault.at)

    def within(at: Index) -> Index:
        parts = box[len(box) - len(at) :]
        return tuple(max(i - part.start, 0) for i, part in zip(at, parts, strict=True))

    def crop(array: Array) -> Array:
        parts = zip(box[len(box) - array.ndim :], array.shape, strict=True)
        index: Any = (*(part if size > 1 else slice(None) for part, size in parts), ...)
        return np.asarray(array[index])

    where = ", ".join(f"{part.start}:{part.stop}" for part in box)
    return replace(
        sketch,
        given={tensor: crop(array) for tensor, array in sketch.given.items()},
        goal=fault._replace(at=within(fault.at)),
        looks=[
            look._replace(at=within(tuple(i for i in look.at if isinstance(i, int))))
            for look in sketch.looks
            if look.how == "element"
        ],
        caveat=f"{sketch.caveat} The data is the part [{where}] of the run's tensors.".strip(),
    )


def _is_elementwise(tensor: Tensor) -> bool:
    node = tensor.node
    return node.kind is Kind.COMPUTE and bool(node.site.traits & Trait.POINTWISE)


def _broadcasts(shape: Index, full: Index) -> bool:
    pairs = zip(shape[::-1], full[::-1], strict=False)
    return len(shape) <= len(full) and all(size in (1, whole) for size, whole in pairs)


def _box(shape: Index, at: Index) -> list[slice]:
    box, room = [], _MOST_ELEMENTS
    for size, index in zip(shape[::-1], at[::-1], strict=True):
        length = min(size, room)
        start = min(index - index % length, size - length)
        box.append(slice(start, start + length))
        room //= length
    return box[::-1]
