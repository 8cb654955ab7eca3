"""Single elements of tensors, and how they map from a tensor to the ones that it was made of."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from tdbg.analysis.replaying.replay import Replayer
from tdbg.model.dtypes import Array, computable
from tdbg.model.graph import Tensor
from tdbg.model.layout import Index
from tdbg.model.op import Kind


class Element(NamedTuple):
    """One element of a tensor. The index is None where the values are not there to tell which."""

    tensor: Tensor
    at: Index | None


def number(replayer: Replayer, element: Element) -> float | None:
    array = None if element.at is None else replayer.peek(element.tensor)
    if array is None or element.at is None:
        return None
    value = array[element.at]
    return float(abs(value) if np.iscomplexobj(value) else value)


def number_at_hand(replayer: Replayer, element: Element) -> float | None:
    """The element's value, if that takes no replay."""
    return number(replayer, element) if replayer.is_at_hand(element.tensor) else None


def is_nan(replayer: Replayer, element: Element) -> bool:
    """By its value, or else by its tensor's summary."""
    value, summary = number_at_hand(replayer, element), element.tensor.summary
    return math.isnan(value) if value is not None else bool(summary and summary.nan)


def unravel(flat: int | np.intp, shape: Index) -> Index:
    return tuple(map(int, np.unravel_index(flat, shape)))


def first_bad(array: Array) -> Index | None:
    """The first NaN, or else the first Inf."""
    values = computable(array)
    for mask in (np.isnan(values), np.isinf(values)):
        if mask.any():
            return unravel(np.argmax(mask), array.shape)
    return None


def broadcast_from(element: Element, source: Tensor) -> Element:
    """The element of an operand that a pointwise op used for this element of its result."""
    shape, at = source.layout.shape, element.at
    if at is None or len(shape) > len(at) or not source.layout.count:
        return Element(source, None if shape else ())
    added = len(at) - len(shape)
    pairs = list(zip(at[added:], shape, element.tensor.layout.shape[added:], strict=True))
    if any(size not in (1, full) for _, size, full in pairs):
        return Element(source, None)
    return Element(source, tuple(i if size > 1 else 0 for i, size, _ in pairs))


def same_memory(element: Element, other: Tensor) -> Element | None:
    """The element of another tensor of the same buffer at the same place, if it has one there."""
    if element.at is None or element.tensor.layout.form or other.layout.form:
        return Element(other, None)
    if other.layout.itemsize < element.tensor.layout.itemsize and other.is_nonfinite:
        # Either part of a complex number may be the bad one.
        return Element(other, None) if other.layout.overlaps(element.tensor.layout) else None
    at = other.layout.index_at(element.tensor.layout.address(element.at))
    return None if at is None else Element(other, at)


def through_view(element: Element) -> Element | None:
    """The same element in the input of a view, or in the write that a reread got it from."""
    node = element.tensor.node
    if node.kind not in (Kind.VIEW, Kind.REREAD):
        return None
    sources = node.inputs[::-1] if node.kind is Kind.REREAD else node.inputs[:1]
    if element.at is None:
        sources.sort(key=lambda source: not source.is_nonfinite)
    return next(filter(None, (same_memory(element, source) for source in sources)), None)
