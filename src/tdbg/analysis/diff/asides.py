"""Ops that repeat those of the forward pass, and would else be taken for them."""

from __future__ import annotations

import collections
from collections.abc import Hashable

from tdbg.analysis.diff.agreement import Side
from tdbg.analysis.diff.flow import Flow
from tdbg.model.graph import Node, Tensor
from tdbg.model.op import Kind, Stage


def side_passes(side: Side) -> set[Node]:
    """Calls of the model that reach the loss only by way of its buffers, as an evaluation does."""
    flow, forward = side.flow, Stage.FORWARD
    if not flow.losses or all(each.node.stage is not forward for each in flow.last_writes.values()):
        return set()
    blocks = side.step.blocks
    state = {(b, each.buffer) for b in blocks for each in b.named.values() if each.buffer >= 0}
    needed, found = {loss.node for loss in flow.losses}, set()
    for node in reversed(flow.nodes):
        if node not in needed:
            found.update([node] * (node.stage is forward and bool(node.inputs)))
            continue
        carried = (flow.carried[each] for each in node.outputs[:1] if each in flow.carried)
        for tensor in node.inputs or carried:
            maker = tensor.node
            if (maker.block, tensor.buffer) not in state or maker.kind is not Kind.COMPUTE:
                needed.add(maker)
    return found


def recomputes(flow: Flow) -> bool:
    return Stage.RECOMPUTE in {node.stage for node in flow.nodes}


def recomputed(side: Side) -> dict[Tensor, Tensor]:
    """For each tensor that checkpointing has made again with the same values, the first one."""

    def key(tensor: Tensor) -> Hashable:
        node, layout = tensor.node, tensor.layout
        place = node.op, node.site.scope, tensor.slot, layout.shape, layout.strides
        return place, tensor.summary, side.recorded_hash(tensor)

    firsts: dict[Hashable, collections.deque[Tensor]] = {}
    found = {}
    for node in side.nodes:
        if node.stage is Stage.FORWARD:
            for tensor in node.outputs:
                firsts.setdefault(key(tensor), collections.deque()).append(tensor)
        elif node.stage is Stage.RECOMPUTE:
            for tensor in node.outputs:
                if equal := firsts.get(key(tensor)):
                    found[tensor] = equal[0]
                    equal.rotate(-1)
    return found
