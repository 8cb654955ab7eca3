"""What became of the gradients of each backward pass in a block."""

from __future__ import annotations

from typing import Literal, NamedTuple

from tdbg.analysis.findings.look import Look
from tdbg.model import families
from tdbg.model.graph import Node, Tensor
from tdbg.model.op import Stage, Trait

Fate = Literal["read", "added_to", "lost"]

_CLIPPING = families.names("mul div clamp clamp_min clamp_max amp_non_finite_check_and_unscale")


class BackwardPass(NamedTuple):
    seed: Node
    fate: Fate
    is_finite: bool


def of(look: Look) -> list[BackwardPass]:
    """In their order."""
    passes: list[list[Node]] = []
    for node in look.block.nodes:
        if look.is_seed(node):
            passes.append([node])
        elif passes and node.stage is Stage.BACKWARD:
            passes[-1].append(node)
    return [_follow(look, nodes) for nodes in passes]


def _follow(look: Look, nodes: list[Node]) -> BackwardPass:
    waiting = [t for node in nodes for t in node.outputs if t in look.gradients]
    is_finite = not any(tensor.is_nonfinite for tensor in waiting)
    own, seen = set(nodes), set(waiting)
    fate: Fate = "lost"
    while waiting:
        tensor = waiting.pop()
        for user in look.consumers(tensor):
            if user in own or _takes_no_direction(user):
                continue
            if passed_on := _passed_on(user, tensor):
                waiting += set(passed_on) - seen
                seen.update(passed_on)
            elif user.stage is Stage.BACKWARD:
                fate = "added_to"
            else:
                return BackwardPass(nodes[0], "read", is_finite)
    return BackwardPass(nodes[0], fate, is_finite)


def _takes_no_direction(node: Node) -> bool:
    op = node.meaning.removeprefix("foreach_")
    return op in ("zero", "norm", "linalg_vector_norm") or bool(node.site.traits & Trait.SHAPE_ONLY)


def _passed_on(node: Node, gradient: Tensor) -> list[Tensor]:
    """What it is after a view or clipping."""
    is_passing = node.only_rearranges or node.meaning.replace("foreach_", "") in _CLIPPING
    return [tensor for tensor in node.outputs if is_passing and tensor.buffer == gradient.buffer]
