"""Which line to show for a run that has no op of its own at the place."""

from __future__ import annotations

import itertools

from tdbg.analysis.diff.alignment import Alignment
from tdbg.analysis.diff.flow import Flow
from tdbg.analysis.diff.parting import Parting, StandIn
from tdbg.analysis.diff.walk import Fork
from tdbg.model.graph import Node
from tdbg.model.op import Stage, Trait


def at_edited_line(fork: Fork, alignment: Alignment) -> Fork:
    """The run that lacks an op is shown at what is left of that op's line, if anything is."""
    if fork.shape == "removed":
        return fork._replace(b=_neighbour(fork.a, alignment.of_a) or fork.b)
    if fork.shape == "added":
        return fork._replace(a=_neighbour(fork.b, alignment.of_b) or fork.a)
    return fork


def _neighbour(node: Node, twins: dict[Node, Node]) -> Node | None:
    if node.location is None or node.stage in (Stage.BACKWARD, Stage.OPTIMIZER):
        return None
    nodes, line = node.block.nodes, node.location[:2]
    for side in (nodes[: node.position][::-1], nodes[node.position + 1 :]):
        made = (each for each in side if each.inputs)  # A leaf has the line that last wrote it.
        for each in itertools.takewhile(lambda n: n.location and n.location[:2] == line, made):
            if each in twins:
                return twins[each]
    return None


def stand_in(parting: Parting, flow: Flow) -> StandIn | None:
    """For a step whose ops are gone: the op of a kept step that does what differs."""
    behind = flow.ancestors(flow.losses)
    node: Node | None
    if parting.kind == "data":
        node, role = _batch(behind, flow), "takes in its data"
    elif parting.kind == "random_state":
        draws = (n for n in behind if n.site.traits & Trait.RANDOM and n.stage is not Stage.SETUP)
        node, role = next(draws, None), "first draws numbers"
    elif parting.phase == "optimizer":
        writes = [flow.last_writes.get(name) for name in (*parting.weights, *flow.trained)]
        write = next(filter(None, [*writes, *flow.new_weights]), None)
        node, role = write.node if write else None, "updates the weights"
    elif parting.phase == "backward":
        node, role = flow.backward_call, "begins its backward pass"
    else:
        node = None
    if node is None and flow.losses:
        node, role = flow.losses[0].node, "computes its loss"
    return StandIn(node, role) if node and node.location else None


def _batch(behind: list[Node], flow: Flow) -> Node | None:
    weights = set(flow.named.values())
    loaded = [node for node in behind if node.stage is Stage.LOADING and node.inputs]
    given = [node for node in behind if node.is_from_outside and node.outputs[0] not in weights]
    return max(loaded[-1:] or given, key=lambda node: node.outputs[0].layout.count, default=None)
