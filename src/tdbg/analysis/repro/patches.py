"""Writes through views, as assignments to slices."""

from __future__ import annotations

from tdbg.model.graph import Tensor
from tdbg.model.layout import Layout
from tdbg.model.sketch import Selection


def patches(reread: Tensor) -> list[Selection] | None:
    """The part of its first input that each later one overwrote. None unless they are slices."""
    whole, inputs = reread.layout, reread.node.inputs
    if not inputs or inputs[0].layout.fields() != whole.fields():
        return None
    found = [_selection(whole, write.layout) for write in inputs[1:]]
    return None if None in found else [selection for selection in found if selection is not None]


def _selection(whole: Layout, part: Layout) -> Selection | None:
    corner = whole.index_at(part.start) if part.count and part.dtype == whole.dtype else None
    if corner is None:
        return None
    waiting = list(zip(part.shape, part.strides, strict=True))
    selection: list[int | slice] = []
    for first, size, stride in zip(corner, whole.shape, whole.strides, strict=True):
        if waiting and waiting[0][1] == stride and first + waiting[0][0] <= size:
            length = waiting.pop(0)[0]
            selection.append(slice(None) if length == size else slice(first, first + length))
        else:
            selection.append(first)
    return None if waiting else tuple(selection)
