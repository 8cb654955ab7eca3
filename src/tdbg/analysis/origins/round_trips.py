"""A non-finite value that comes from outside may have left the ops earlier in the same step."""

from __future__ import annotations

from tdbg.analysis.origins.culprit import a_step_before
from tdbg.model import families
from tdbg.model.graph import Node, Tensor
from tdbg.model.op import Kind, Stage, nonfinite_numbers
from tdbg.recording.part import Part


def source_of(part: Part, tensor: Tensor) -> Tensor | None:
    """The tensor that Python most likely got it from, by `item`, `tolist` or `numpy`."""
    node = tensor.node
    is_number = bool(nonfinite_numbers([node.args, node.kwargs]))
    if (
        tensor.deliberate
        or node.stage is Stage.LOADING
        or not (is_number or node.meaning in families.IMPORTS)
    ):
        return None
    earlier = node.block.nodes[: node.position]
    used = {t for other in earlier if other.meaning not in families.READBACKS for t in other.inputs}
    read_back = {
        t for other in earlier if other.meaning in families.READBACKS for t in other.inputs
    }
    # If NumPy warned since then, it made a value of its own.
    warned = max((n.position for n in node.block.notes if n.position <= node.position), default=0)
    for other in reversed(earlier[warned:]):
        for output in other.outputs[:1] if _may_leave(other) else ():
            has_left = output in read_back or output not in used
            if has_left and output.is_suspect and _is_new(part, output):
                return output
    return None


def _may_leave(node: Node) -> bool:
    return node.kind in (Kind.COMPUTE, Kind.VIEW) and node.stage not in (Stage.SETUP, Stage.LOADING)


def _is_new(part: Part, tensor: Tensor) -> bool:
    """As against a metric that was non-finite in the step before too, and did no harm."""
    before = a_step_before(part, tensor)
    return before is None or not before.is_nonfinite
