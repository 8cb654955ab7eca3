"""Why a weight that the forward pass used gets no gradient, from the graph of one step."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

from tdbg import imported
from tdbg.analysis.findings.look import Look
from tdbg.model import families
from tdbg.model.dtypes import INEXACT
from tdbg.model.graph import Node, Tensor
from tdbg.model.location import ends_in_library
from tdbg.model.op import Kind, Stage, Trait, flatten

How = Literal[
    "detached", "no_derivative", "sampled", "no_grad", "frozen", "left",
    "dropped", "unused", "unused_loss",
]  # fmt: skip

_DATA = re.compile(r"(?<!self)\.data\b")
_CHECKPOINT = "checkpoint.py"


class Cut(NamedTuple):
    """`frozen` is for a weight whose own op ran without gradients, and `no_grad` for a later op.

    A result has `left` if it went through Python or NumPy. It is `unused` if a model gave it to
    its caller or the program read it, and `dropped` if nothing did. An `unused_loss` was computed
    from it, and not differentiated.
    """

    how: How
    node: Node


def find(look: Look, weight: Tensor) -> Cut | None:
    """None if the forward pass did not use the weight, or if the graph does not show why."""
    uses = list(uses_of(look, weight))
    if not uses:
        return None
    tracked = [node for node in uses if look.is_differentiable(node)]
    if not tracked:
        read = (n for n in uses if n.meaning in families.READBACKS and _comes_back(look, n))
        if (leaving := next(read, None)) is not None:
            return Cut("left", leaving)
        return Cut("frozen", uses[0]) if uses[0] in look.leading_to_loss else None
    reached = list(look.descendants(out for node in tracked for out in node.outputs))
    on_path = [tensor for tensor in reached if tensor.node in look.leading_to_loss]
    if not on_path:
        return _dead_end(look, reached)
    return _break_in(look, on_path) or _read_detached(look, weight, tracked)


def is_checkpointed(cut: Cut) -> bool:
    return cut.how == "frozen" and any(f.file.endswith(_CHECKPOINT) for f in cut.node.site.stack)


def uses_of(look: Look, tensor: Tensor) -> Iterator[Node]:
    for node in look.users(tensor):
        if node.stage is not Stage.FORWARD or node.site.traits & Trait.SHAPE_ONLY:
            continue
        if node.kind is Kind.VIEW:
            for output in node.outputs:
                yield from uses_of(look, output)
        elif all(output.layout.count for output in node.outputs):
            yield node


def _break_in(look: Look, path: list[Tensor]) -> Cut | None:
    """The op at which autograd stopped recording. Of several, the last leads to the last loss."""
    # What the backward pass got through has not been cut, whatever else is done with it.
    passed = {node.forward for node in look.block.nodes}
    inside, cuts = set(path) - look.fed_by(t for t in path if t.node in passed), []
    for node in sorted({tensor.node for tensor in path}, key=lambda node: node.position):
        sources = (_before_untracked_views(look, t) for t in node.inputs if t in inside)
        given = [tensor for tensor in sources if look.is_differentiable(tensor.node)]
        if not given or not node.outputs[0].sources:
            continue
        is_cut_before = node in passed or not look.is_differentiable(node)
        if is_cut_before and (taking := _taking_of_data(given[0].node, node)):
            cuts.append(Cut("detached", taking))
        elif look.is_differentiable(node):
            continue
        elif node.meaning == "detach":
            cuts.append(Cut("detached", node))
        elif node.outputs[0].layout.dtype not in INEXACT:
            cuts.append(Cut("no_derivative", node))
        elif node.site.traits & Trait.RANDOM and ends_in_library(node.site.stack, "sample"):
            cuts.append(Cut("sampled", node))
        elif node.kind is not Kind.VIEW:
            cuts.append(Cut("no_grad", node))
    # A mask or an index that is taken on the side is seldom the way that was meant.
    return max(cuts, key=lambda c: (c.how != "no_derivative", c.node.position), default=None)


def _before_untracked_views(look: Look, tensor: Tensor) -> Tensor:
    while (node := tensor.node).kind is Kind.VIEW and node.inputs:
        if node.meaning == "detach" or look.is_differentiable(node):
            break
        tensor = node.inputs[0]
    return tensor


def _read_detached(look: Look, weight: Tensor, uses: list[Node]) -> Cut | None:
    """Where the weight itself is detached, and its op is recorded for another operand."""
    for node in (weight.node, *look.users(weight)):
        if node.meaning == "detach" and node in look.leading_to_loss:
            return Cut("detached", node)
    taking = _taking_of_data(uses[0], uses[0])
    return Cut("detached", taking) if taking else None


def _taking_of_data(maker: Node, user: Node) -> Node | None:
    """Stands for a `.data` between two ops. That runs no op, so it is looked for in the source."""
    for then, now in itertools.product(maker.site.stack, user.site.stack):
        if now.is_user and (then.file, then.function) == (now.file, now.function):
            for line in range(then.line, now.end_line + 1):
                if _DATA.search(imported.line(now.file, line).partition("#")[0]):
                    frame = now._replace(line=line, end_line=line, column=-1, end_column=-1)
                    return replace(user, site=replace(user.site, stack=(frame,)))
    return None


def _dead_end(look: Look, reached: list[Tensor]) -> Cut:
    nodes = sorted({node for t in reached for node in look.users(t)}, key=lambda n: n.position)
    exits = [
        node
        for node in nodes
        if node.stage is Stage.FORWARD
        and (node.meaning in families.READBACKS or node.meaning == "detach")
    ]
    back = next((node for node in exits if _comes_back(look, node)), None)
    if (back := back or _gathered_anew(look, reached)) is not None:
        return Cut("left", back)
    losses = (node for node in nodes if families.is_loss(node.meaning))
    if (loss := next(filter(look.is_differentiable, losses), None)) is not None:
        return Cut("unused_loss", loss)
    computed = [t for t in reached if t.node.kind is not Kind.VIEW]
    last = max(computed, key=lambda tensor: tensor.position).node
    is_offered = any(tensor.buffer in look.conduct.offered for tensor in computed)
    is_read = any(node.meaning in families.READBACKS for node in nodes)
    if exits and not (is_offered or is_read):
        return Cut("left", exits[0])
    return Cut("unused" if is_offered or is_read else "dropped", last)


def _gathered_anew(look: Look, reached: list[Tensor]) -> Node | None:
    """A `torch.tensor([a, b])` or a `torch.tensor(a.tolist())`, which read with no op."""

    def numbers(tensors: Iterable[Tensor]) -> list[float]:
        ends = (t for t in tensors if t.layout.count == 1 and not look.users(t))
        return [t.summary.mean for t in ends if t.summary and look.is_differentiable(t.node)]

    own = numbers(reached)
    arrays = [t for t in reached if t.summary and t.summary.variance and not look.users(t)]
    for node in look.forward:
        if node.meaning in families.IMPORTS and (made := node.outputs[0].summary):
            if any(t.summary and made.agrees_with(t.summary, 1e-6) for t in arrays):
                return node
            is_among = any(made.min <= number <= made.max for number in own)
            if is_among and {made.min, made.max} <= set(numbers(look.block.tensors)):
                return node
    return None


def _comes_back(look: Look, leaving: Node) -> bool:
    """Whether what Python was given turns up in an op that leads to a loss."""
    given = leaving.inputs[0]
    if given.summary is None:
        return False
    for node in look.forward:
        if node.position <= leaving.position:
            continue
        if node.is_from_outside and node.outputs[0] not in look.weights:
            output = node.outputs[0]
            if output.summary and output.summary.agrees_with(given.summary, 1e-6):
                return True
            if output.layout.shape == given.layout.shape and given.layout.count > 1:
                return True
        elif leaving.meaning in families.READBACKS:
            numbers = [number for number in flatten(node.args) if isinstance(number, float)]
            here, there = node.location, leaving.location
            if numbers and here and there and here[:2] == there[:2]:
                return True
            if any(n and math.isclose(n, given.summary.mean, rel_tol=1e-6) for n in numbers):
                return True
    return False
