"""What float64 would have made of an element."""

from __future__ import annotations

import math

from tdbg.analysis.elements import Element
from tdbg.analysis.replay import Replayer
from tdbg.analysis.wording import figure
from tdbg.errors import ValueUnavailable
from tdbg.model.dtypes import FLOATS, Array
from tdbg.model.graph import Tensor
from tdbg.model.op import Kind, Trait

_DEPTH = 6  # enough to include the ops that underflowed or cancelled on the way
_MOST_ELEMENTS = 2**24


def in_float64(replayer: Replayer, element: Element, *, with_operands: bool) -> float | None:
    """The element, from its op alone in float64, or from the last few ops that led to it too."""
    tensor, at = element
    if at is None or tensor.layout.dtype not in FLOATS - {"float64"} or not _can_widen(tensor):
        return None
    try:
        return float(_widened(replayer, tensor, _DEPTH if with_operands else 0, {})[at])
    except (ValueUnavailable, IndexError):
        return None


def remark(replayer: Replayer, element: Element) -> str:
    """Whether float64 would have avoided it. Empty if that cannot be told."""
    for with_operands, subject in ((False, "this op gives"), (True, "the last few ops give")):
        value = in_float64(replayer, element, with_operands=with_operands)
        if value is None:
            return ""
        if math.isfinite(value):
            return f"In float64, {subject} {figure(value)} instead."
    return "float64 in the last few ops does not help."


def _can_widen(tensor: Tensor) -> bool:
    node = tensor.node
    return (
        node.kind in (Kind.COMPUTE, Kind.VIEW)
        and not node.site.traits & (Trait.IMPURE | Trait.RANDOM)
        and not node.op.startswith("as_strided")
        and all(t.layout.count <= _MOST_ELEMENTS for t in (tensor, *node.inputs))
    )


def _widened(replayer: Replayer, tensor: Tensor, depth: int, done: dict[Tensor, Array]) -> Array:
    if tensor not in done:
        inputs = {}
        for source in tensor.sources if depth > 0 else ():
            if source.layout.dtype in FLOATS and _can_widen(source) and not source.own_name:
                left = depth - (source.node.kind is Kind.COMPUTE)
                inputs[source] = _widened(replayer, source, left, done).copy()
        done[tensor] = replayer.rerun(tensor.node, inputs, widen=True)[tensor.slot]
    return done[tensor]
