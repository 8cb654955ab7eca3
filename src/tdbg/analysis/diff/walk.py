"""From results that differ, back through the tensors that differ, to where the runs part.

A difference that later ops undo leads to no result, so it is never blamed.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from tdbg.analysis.diff import arguments
from tdbg.analysis.diff.agreement import ALIKE, DIFFERENT, SAME, UNKNOWN, Agreement, Judge
from tdbg.analysis.diff.alignment import Alignment
from tdbg.analysis.diff.results import Pair
from tdbg.model.graph import Node, Tensor
from tdbg.model.op import Kind, Stage, Trait


class Fork(NamedTuple):
    """A place where the runs part, and the first tensors that differ because of it.

    Its `shape` is `op` for paired nodes and `cast` for a cast. `added`, `removed` and `replaced`
    speak of B's ops, and `rewired` says that paired nodes read other tensors. `weight` says that
    they read a weight that differs, and that cannot be followed back.
    """

    shape: Literal["op", "cast", "added", "removed", "replaced", "rewired", "weight"]
    a: Node
    b: Node
    x: Tensor
    y: Tensor
    is_seen: bool = True  # False if those tensors have no summaries
    is_last: bool = False  # It counts only if there is no other.

    @property
    def order(self) -> tuple[float, ...]:
        return self.is_last, *self.b.ref


@dataclass(slots=True)
class _Edge:
    x: Tensor
    y: Tensor
    agreement: Agreement
    readers: tuple[Node, Node] | None


def input_pairs(x: Tensor, y: Tensor) -> list[Pair]:
    if _reads_all_inputs(y.node.site.traits):
        return [*zip(x.node.inputs, y.node.inputs)]  # noqa: B905 - A keyword costs a third here.
    return list(zip(x.sources, y.sources, strict=False))


@functools.cache
def _reads_all_inputs(traits: Trait) -> bool:
    """Testing a flag takes as long as comparing two tensors."""
    return not traits & (Trait.PER_TENSOR | Trait.SHAPE_ONLY)


class Walk:
    def __init__(self, alignment: Alignment, judge: Judge, *, ends_at_weights: bool) -> None:
        self._alignment, self._judge, self._ends_at_weights = alignment, judge, ends_at_weights

    def first(self, pairs: Iterable[Pair]) -> Fork | None:
        """The earliest fork behind those of the pairs that differ."""
        self._waiting = [
            _Edge(x, y, DIFFERENT, None) for x, y in pairs if self._judge(x, y) is DIFFERENT
        ]
        roots = self._waiting[:1]
        self._waiting.reverse()  # The loss goes first, so forward ops are met by forward edges.
        self._forks: list[Fork] = []
        self._seen: set[Tensor | Node] = set()
        while self._waiting:
            self._follow(self._waiting.pop())
        last = [Fork("op", e.x.node, e.y.node, e.x, e.y, True, True) for e in roots]
        return min(self._forks or last, key=lambda fork: fork.order, default=None)

    def behind_summaries(self, fork: Fork) -> tuple[Fork | None, list[Pair]]:
        """For an op whose inputs only look alike, as they do in another order.

        Gives a fork that moves elements, if there is one, and the sources that could be at fault.
        """
        waiting = [(pair, (fork.a, fork.b)) for pair in input_pairs(fork.x, fork.y)]
        seen: set[Tensor] = set()
        forks, sources, origin = [], [], self._alignment.origin
        while waiting:
            (x, y), readers = waiting.pop()
            x, y = origin(x), origin(y)
            if y in seen or y.layout.count < 2 or (agreement := self._judge(x, y)) is SAME:
                continue
            seen.add(y)
            if agreement is DIFFERENT:
                forks.append(self.first([(x, y)]))
            elif self._alignment.twin(y) is not x:
                self._forks, self._seen, self._waiting = [], set(), []
                self._other_ops(_Edge(x, y, ALIKE, readers))
                forks += self._forks
            elif arguments.changes(x.node, y.node):
                forks.append(Fork("op", x.node, y.node, x, y, False))
            else:
                if not y.node.inputs or y.node.site.traits & Trait.RANDOM:
                    sources.append((x, y))
                waiting += [(pair, (x.node, y.node)) for pair in input_pairs(x, y)]
        nearest = max(filter(None, forks), key=lambda fork: fork.order, default=None)
        return nearest, sorted(sources, key=lambda pair: pair[1].ref, reverse=True)

    def _follow(self, edge: _Edge) -> None:
        alignment = self._alignment
        x, y, agreement = alignment.origin(edge.x), alignment.origin(edge.y), edge.agreement
        if self._ends_at_weights and edge.readers and (edge.x.own_name or edge.y.own_name):
            if agreement is DIFFERENT:
                self._forks.append(Fork("weight", *edge.readers, edge.x, edge.y))
            return
        if alignment.of_b.get(y.node) is not x.node or x.slot != y.slot:
            self._other_ops(edge)
            return
        if x is not edge.x or y is not edge.y:
            if (agreement := self._judge(x, y)) is not DIFFERENT:
                self._cast(edge, x, y, agreement)
            if agreement in (SAME, ALIKE):
                return
        if y in self._seen:
            return
        self._seen.add(y)
        a, b = x.node, y.node
        if not self._push(input_pairs(x, y), (a, b)):
            is_seen = agreement is DIFFERENT
            if is_seen or arguments.changes(a, b) or len(a.inputs) != len(b.inputs):
                # Memory that was written in part still holds whatever it was allocated with.
                self._forks.append(Fork("op", a, b, x, y, is_seen, b.kind is Kind.REREAD))

    def _push(self, pairs: list[Pair], readers: tuple[Node, Node] | None) -> bool:
        """Says whether any is known to differ."""
        differs = False
        for x, y in pairs:
            agreement = self._judge(x, y)
            if agreement is DIFFERENT or agreement is UNKNOWN:
                self._waiting.append(_Edge(x, y, agreement, readers))
                differs |= agreement is DIFFERENT
        return differs

    def _cast(self, edge: _Edge, x: Tensor, y: Tensor, before: Agreement) -> None:
        ours, theirs = _first_cast(edge.x, x), _first_cast(edge.y, y)
        a, b = edge.readers or (edge.x.node, edge.y.node)
        is_seen = edge.agreement is DIFFERENT
        if (ours or theirs) and (is_seen or not (ours and theirs)):
            self._forks.append(Fork("cast", ours or a, theirs or b, edge.x, edge.y, is_seen))
        elif is_seen and before is not UNKNOWN:
            self._forks.append(Fork("op", edge.x.node, edge.y.node, edge.x, edge.y))

    def _other_ops(self, edge: _Edge) -> None:
        """The two tensors come from nodes that are no pair."""
        twin = self._alignment.twin
        ours, from_a, is_new_a = self._unpaired(edge.x, is_b=False)
        theirs, from_b, is_new_b = self._unpaired(edge.y, is_b=True)
        pairs = [(x, y) for y in from_b if (x := twin(y))]
        pairs += [(x, y) for x in from_a if (y := twin(x))]
        if self._push(pairs, None) or not (is_new_a and is_new_b):
            return
        a, b = edge.readers or (edge.x.node, edge.y.node)
        a, b = _telling(ours, from_a) or a, _telling(theirs, from_b) or b
        place = a, b, edge.x, edge.y, edge.agreement is DIFFERENT
        if theirs:
            self._forks.append(Fork("replaced" if ours else "added", *place))
        else:
            self._forks.append(Fork("removed" if ours else "rewired", *place, not edge.readers))

    def _unpaired(self, tensor: Tensor, *, is_b: bool) -> tuple[list[Node], list[Tensor], bool]:
        """The unpaired nodes behind it, the paired tensors they read, and whether all are new."""
        alignment, is_new = self._alignment, True
        nodes: set[Node] = set()
        edges: dict[Tensor, None] = {}
        waiting = [tensor]
        while waiting:
            node = (tensor := alignment.origin(read := waiting.pop())).node
            if alignment.twin(tensor) is not None:
                edges[tensor] = None
            elif self._is_shared_weight(read, is_b):
                continue
            elif node not in self._seen:
                self._seen.add(node)
                nodes.add(node)
                waiting += tensor.sources
            else:
                is_new &= node in nodes
        return sorted(nodes, key=lambda node: node.ref), list(edges), is_new

    def _is_shared_weight(self, tensor: Tensor, is_b: bool) -> bool:
        """How it came by its values does not matter then, as when DDP has broadcast it."""
        judge = self._judge
        other = (judge.a if is_b else judge.b).flow.named.get(tensor.own_name or "")
        if other is None or tensor.node.stage is not Stage.SETUP:
            return False
        return (judge(other, tensor) if is_b else judge(tensor, other)) in (SAME, ALIKE)


def _telling(nodes: list[Node], edges: list[Tensor]) -> Node | None:
    """The first that computes on what both runs have, as its constants say less."""
    reached = {tensor.node for tensor in edges}

    def rank(node: Node) -> float:
        is_reached = any(_reaches(tensor, reached) for tensor in node.inputs)
        reached.update([node] * is_reached)
        return math.inf if node.kind is Kind.REREAD else 2 * (not is_reached) + bool(node.kind)

    return min(nodes, key=rank, default=None)


def _reaches(tensor: Tensor, reached: set[Node]) -> bool:
    node = tensor.node
    return node in reached or (len(node.inputs) == 1 and node.inputs[0].node in reached)


def _first_cast(tensor: Tensor, origin: Tensor) -> Node | None:
    found = None
    while tensor is not origin and tensor.node.inputs:
        source = tensor.node.inputs[0]
        found = tensor.node if source.layout.dtype != tensor.layout.dtype else found
        tensor = source
    return found
