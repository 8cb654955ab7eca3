"""What float64 would have made of an element."""

from __future__ import annotations

from tdbg.analysis.elements import Element
from tdbg.analysis.replay import Replayer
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
        inputs = {
            source: _widened(
                replayer, source, depth - (source.node.kind is Kind.COMPUTE), done
            ).copy()
            for source in tensor.sources
            if depth > 0
            and source.layout.dtype in FLOATS
            and _can_widen(source)
            and not source.own_name
        }
        done[tensor] = replayer.rerun(tensor.node, inputs, widen=True)[tensor.slot]
    return done[tensor]
