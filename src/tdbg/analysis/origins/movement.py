"""Where an element was before it was moved: by an op that only moves, or in an earlier block."""

from __future__ import annotations

import numpy as np

from tdbg.analysis.elements import Element, broadcast_from, same_memory, unravel
from tdbg.analysis.replaying.replay import Replayer
from tdbg.errors import ValueUnavailable
from tdbg.model import families
from tdbg.model.dtypes import INTEGERS
from tdbg.model.graph import Block, Tensor
from tdbg.model.op import Kind, flatten
from tdbg.recording.part import Part

OPS = families.MOVES | families.SCATTERS

_COPIED_OPERAND = {"to_copy": 0, "clone": 0, "copy": 1, "fill": 1}
_SELECTORS = ("condition", "mask", "index", "indices")
_MOST_NUMBERED = 2**22
_TAG = 13 / 32 + 2**-20  # tells a serial number from a sum of them, and from a number filled in


def moved_from(replayer: Replayer, element: Element) -> Element | None:
    """The input element that one of `OPS` put here, or None if the op wrote a value of its own.

    Raises ValueUnavailable if that cannot be told.
    """
    tensor, at = element
    op, operands = tensor.node.meaning, tensor.node.operands()
    if op in _COPIED_OPERAND:
        source = operands[_COPIED_OPERAND[op]][1]
        return broadcast_from(element, source) if isinstance(source, Tensor) else None
    if at is None:
        if op in families.REORDERS and not tensor.slot:
            return Element(tensor.node.inputs[0], None)
        raise ValueUnavailable("the element is not known")
    if op in ("sort", "topk"):
        return None if tensor.slot else _sorted_from(replayer, tensor, list(at))
    if (rows := _row_indices(tensor)) is not None:
        table, rank = tensor.node.inputs[0], len(rows.layout.shape)
        row = int(replayer.value(rows)[at[:rank]]) % table.layout.shape[0]
        return Element(table, (row, *at[rank:]))
    moved = flatten(value for name, value in operands if name not in _SELECTORS)
    return _by_numbering(replayer, element, [item for item in moved if isinstance(item, Tensor)])


def last_writer(part: Part, leaf: Tensor) -> Block | None:
    """The earlier block that last wrote a leaf's memory, if the recording still has it."""
    serial = leaf.node.kwargs.get("block") if leaf.node.kind is Kind.LEAF else None
    return part.block(serial) if isinstance(serial, int) else None


def written_earlier(part: Part, element: Element) -> Element | None:
    """For an element of a leaf: the same element in the last write that spans it."""
    block = last_writer(part, element.tensor)
    if block is None or element.at is None:
        return None
    buffer = element.tensor.node.kwargs.get("buffer")
    latest_first = [tensor for tensor in reversed(block.tensors) if tensor.buffer == buffer]
    writes = [t for t in latest_first if t.node.kind in (Kind.COMPUTE, Kind.OPAQUE)]
    writes += [t for t in latest_first if t.node.kind is Kind.LEAF]
    return next(filter(None, (same_memory(element, write) for write in writes)), None)


def in_base(element: Element) -> Element:
    """The same element in the whole tensor that its own is a view of."""
    tensor = element.tensor
    if element.at is None or tensor.buffer < 0:
        return element
    views = (other for other in tensor.node.block.tensors if other.buffer == tensor.buffer)
    base = max(views, key=lambda view: view.layout.stop - view.layout.start)
    return same_memory(element, base) or element


def _sorted_from(replayer: Replayer, tensor: Tensor, at: list[int]) -> Element:
    node = tensor.node
    if at:
        at[dict(node.operands()).get("dim", -1)] = int(replayer.value(node.outputs[1])[tuple(at)])
    return Element(node.inputs[0], tuple(at))


def _row_indices(tensor: Tensor) -> Tensor | None:
    """The indices, if the op takes whole rows of a table."""
    node = tensor.node
    operands = dict(node.operands())
    if len(node.inputs) != 2 or node.inputs[1].layout.dtype not in INTEGERS:
        return None
    takes_rows = {
        "index": operands.get("indices") == [node.inputs[1]],
        "index_select": operands.get("dim") == 0 and len(node.inputs[1].layout.shape) == 1,
        "embedding": True,
    }
    return node.inputs[1] if takes_rows.get(node.meaning) else None


def _by_numbering(replayer: Replayer, element: Element, sources: list[Tensor]) -> Element | None:
    """Run the op on its inputs' serial numbers, to see which one it moves."""
    tensor, firsts, total = element.tensor, {}, 0
    for source in dict.fromkeys(sources):
        firsts[source], total = total, total + source.layout.count
    if total > _MOST_NUMBERED:
        raise ValueUnavailable("the inputs are too large to number")
    numbers = {
        source: (np.arange(source.layout.count) + first + _TAG).reshape(source.layout.shape)
        for source, first in firsts.items()
    }
    result = replayer.rerun(tensor.node, numbers, widen=True)[tensor.slot]
    if result.shape != tensor.layout.shape:
        raise ValueUnavailable("the result's shape depends on the values")
    found = float(result[element.at]) - _TAG
    for source, first in firsts.items():
        if found.is_integer() and first <= found < first + source.layout.count:
            return Element(source, unravel(int(found) - first, source.layout.shape))
    return None
