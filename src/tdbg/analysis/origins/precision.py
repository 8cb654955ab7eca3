"""Tells overflow and rounding from a true singularity, by trying ever more ops in float64."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator

from tdbg.analysis.changing import whatif
from tdbg.analysis.changing.branch import Branch
from tdbg.analysis.changing.widening import Widening, can_widen, with_derivatives
from tdbg.analysis.elements import Element
from tdbg.analysis.replaying.replay import Replayer
from tdbg.analysis.wording import figure
from tdbg.errors import ValueUnavailable
from tdbg.model.dtypes import FLOATS, largest
from tdbg.model.graph import Node, Tensor
from tdbg.model.op import Kind
from tdbg.model.outcome import Harmed
from tdbg.recording.part import Part

HELPS = "In float64, "
OP_ALONE = "this op gives"
GONE = "The harm is then gone."

_WIDE = "float64"
_DEPTH = 6  # enough to include the ops that underflowed or cancelled just before
_MOST_ELEMENTS = 2**24  # of a tensor
_BYTES_PER_ELEMENT = 64  # An op's inputs and outputs, narrow and wide, must fit beside the rest.
# Of a try that runs much of a step: the user is waiting for the report.
_MOST_NODES, _MOST_WORK = 5000, 2**26


def in_float64(replayer: Replayer, element: Element, *, with_operands: bool) -> float | None:
    """The element, from its op alone in float64, or from the last few ops that led to it too."""
    depth = _DEPTH if with_operands else 0
    return _element(replayer, element, _ancestors(replayer, element.tensor, depth))


def remark(part: Part, replayer: Replayer, element: Element, harm: Harmed | None) -> str:
    """Whether float64 would have avoided it. Empty if that cannot be told."""
    tensor, tried = element.tensor, 0
    for subject, region in _regions(replayer, tensor):
        if (value := _element(replayer, element, region)) is None:
            break
        if math.isfinite(value):
            text = f"{HELPS}{subject} {figure(value)} instead."
            if abs(value) > largest(dtype := tensor.layout.dtype):
                return f"{text} That is too large for {dtype}."
            return text + _of_harm(part, replayer, tensor, region, harm)
        tried += 1
    return "float64 in the last few ops does not help." if tried > 1 else ""


def _regions(replayer: Replayer, tensor: Tensor) -> Iterator[tuple[str, set[Node]]]:
    yield OP_ALONE, _ancestors(replayer, tensor, 0)
    yield "the last few ops give", (few := _ancestors(replayer, tensor, _DEPTH))
    if _is_quick(tensor.node.block.nodes[: tensor.node.position]):
        every = _ancestors(replayer, tensor, _MOST_NODES)
        if every != few:
            yield "the step up to here gives", every


def _element(replayer: Replayer, element: Element, region: Collection[Node]) -> float | None:
    tensor, at = element
    is_narrow = tensor.layout.dtype in FLOATS - {_WIDE}
    if (
        at is None
        or not is_narrow
        or tensor.node not in region
        or not can_widen(tensor.node, _WIDE)
    ):
        return None
    widening, first = Widening(region, _WIDE), min(node.position for node in region)
    branch = Branch(tensor.node.block.nodes[first : tensor.node.position + 1], {}, widening)
    try:
        return float(replayer.value(widening.wide[tensor])[at])
    except (ValueUnavailable, IndexError, KeyError):
        return None
    finally:
        replayer.forget(branch.variants())


def _of_harm(
    part: Part, replayer: Replayer, tensor: Tensor, region: set[Node], harm: Harmed | None
) -> str:
    number = tensor.node.block.step
    if harm is None or sum(block.nodes for block in part.packed(number)) > _MOST_NODES:
        return ""
    step = part.step(number)
    if not _is_quick(nodes := list(step.nodes())):
        return ""
    branch = Branch(nodes, {}, Widening(with_derivatives(region, nodes), _WIDE))
    outcome = whatif.judge(part, replayer, step, branch, harm, tensor.name)
    replayer.forget(branch.variants())
    if outcome.answer == "gone":
        return f" {GONE}"
    if outcome.answer == "moved" and outcome.birth is not None:
        return f" But the harm is then born at {outcome.birth.node.name}."
    return ""


def _ancestors(replayer: Replayer, tensor: Tensor, depth: int) -> set[Node]:
    """Its node, and those up to `depth` computing ops before it that fit in memory."""
    most = min(_MOST_ELEMENTS, replayer.memory // _BYTES_PER_ELEMENT)
    found: dict[Node, int] = {}
    waiting = [(tensor, depth)]
    while waiting:
        tensor, left = waiting.pop()
        node = tensor.node
        is_known = found.get(node, -1) >= min(left, _DEPTH)
        if is_known or any(t.layout.count > most for t in (tensor, *node.inputs)):
            continue
        found[node] = left
        for source in tensor.sources if left > 0 else ():
            if source.layout.dtype in FLOATS and source.node.kind is not Kind.LEAF:
                cost = source.node.kind is Kind.COMPUTE and depth <= _DEPTH
                waiting.append((source, left - cost))
    return set(found)


def _is_quick(nodes: Collection[Node]) -> bool:
    return len(nodes) <= _MOST_NODES and _elements_computed(nodes) <= _MOST_WORK


def _elements_computed(nodes: Iterable[Node]) -> int:
    return sum(t.layout.count for node in nodes if node.kind is Kind.COMPUTE for t in node.outputs)
