"""The walk at a collective, whose result has more sources than this rank's inputs."""

from __future__ import annotations

import math

from tdbg.analysis.elements import Element, is_nan, number
from tdbg.analysis.replaying.replay import Replayer
from tdbg.model import exchange
from tdbg.model.graph import Tensor
from tdbg.model.op import Kind
from tdbg.recording.part import Part

_IN_PLACE = ("all_reduce", "reduce", "broadcast")


def own_share(replayer: Replayer, path: list[Element]) -> Element | None:
    """What this rank itself gave to the collective, if that explains its result."""
    (tensor, at), node = path[-1], path[-1].tensor.node
    # Its result is read at its next use, which may be through a view.
    seen = next((element for element in reversed(path) if element.tensor.summary), None)
    needs_nan = seen is None or is_nan(replayer, seen)
    sources = node.inputs if node.kwargs[exchange.GIVES] else []
    if node.kwargs[exchange.KIND] in _IN_PLACE and len(sources) == len(node.outputs):
        source = sources[tensor.slot]
        is_alike = source.is_nonfinite and source.layout.shape == tensor.layout.shape
        value = number(replayer, Element(source, at)) if is_alike else None
        if value is not None:
            is_cause = math.isnan(value) or (math.isinf(value) and not needs_nan)
            return Element(source, at) if is_cause else None
        sources = [source]
    # Its own mask does not explain what other ranks have put beside it.
    is_mask = seen is not None and seen.tensor.deliberate
    for source in sources:
        is_bad = source.is_nonfinite and (is_mask or not source.deliberate)
        if is_bad and source.summary and (source.summary.nan or not needs_nan):
            return Element(source, None)
    return None


def last_writer(part: Part, leaf: Tensor) -> Tensor | None:
    """The result of a collective in an earlier block, which nothing had read there."""
    node = leaf.node
    if node.kind is not Kind.LEAF or part.status.exchange is None:
        return None
    block = part.block(node.kwargs.get("block", node.block.serial - 1))
    if block is None:
        return None
    named = block.named.get(leaf.own_name or "")
    buffer = named.buffer if named else node.kwargs.get("buffer")
    writes = (t for t in reversed(block.tensors) if t.buffer == buffer)
    last = next((t for t in writes if t.node.kind is Kind.COMPUTE), None)
    return last if last is not None and exchange.is_collective(last.node) else None
