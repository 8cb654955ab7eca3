"""Which elements of an input went into one element of an op's result."""

from __future__ import annotations

from tdbg.analysis.elements import Element, broadcast_from
from tdbg.model.graph import Tensor
from tdbg.model.layout import Index
from tdbg.model.op import Trait

Window = tuple[slice, ...]

_MATRIX_PRODUCTS = ("mm", "bmm", "addmm", "baddbmm")
_DIMENSIONS = ("dim", "axis", "axes")
_ALL = slice(0, None)


def window(element: Element, source: Tensor) -> Window | None:
    """One slice for each dimension of `source`, or None if that is not known."""
    node, at = element.tensor.node, element.at
    if at is None or not source.layout.count:
        return None
    if node.meaning in _MATRIX_PRODUCTS and source in node.inputs[-2:]:
        *batch, row, column = _single(at)
        return (*batch, row, _ALL) if source is node.inputs[-2] else (*batch, _ALL, column)
    if node.site.traits & Trait.POINTWISE or node.meaning in _MATRIX_PRODUCTS:
        inner = broadcast_from(element, source).at
        return None if inner is None else _single(inner)
    if not node.site.traits & Trait.REDUCTION or source is not node.inputs[0]:
        return None
    rank = len(source.layout.shape)
    dims = next((value for name, value in node.operands() if name in _DIMENSIONS), None)
    if isinstance(dims, Tensor):
        return None
    listed = [dims] if isinstance(dims, int) else dims or range(rank)
    reduced = {dim % max(rank, 1) for dim in listed}
    kept = [part for dim, part in enumerate(_single(at)) if len(at) < rank or dim not in reduced]
    if len(kept) != rank - len(reduced):
        return None
    return tuple(_ALL if dim in reduced else kept.pop(0) for dim in range(rank))


def _single(at: Index) -> Window:
    return tuple(slice(i, i + 1) for i in at)
