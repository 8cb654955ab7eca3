"""One step of both runs, op by op."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Container

from tdbg.analysis.diff import arguments
from tdbg.analysis.diff.agreement import (
    ALIKE,
    DIFFERENT,
    EXACT,
    SAME,
    Judge,
    Side,
    Tolerance,
    fingerprint,
    is_rounding,
)
from tdbg.analysis.diff.alignment import Alignment
from tdbg.analysis.diff.causes import Explainer
from tdbg.analysis.diff.parting import Parting
from tdbg.analysis.diff.results import Pair, Results
from tdbg.analysis.diff.walk import Fork, Walk
from tdbg.model.graph import Node, Tensor
from tdbg.model.op import Kind, Stage, Trait
from tdbg.recording.part import Part

_LEAST_SHARED_OPS, _LEAST_SHARED_LINES = 0.3, 0.5
_MOST_SAMPLED = 2000  # ops, to tell whether two programs are related


class StepPair:
    def __init__(self, a: Part, b: Part, number: int, tolerance: Tolerance) -> None:
        self.number = number
        self.a, self.b = Side(a, a.step(number)), Side(b, b.step(number))
        self.judge = Judge(self.a, self.b, tolerance)
        self.alignment = Alignment(self.a, self.b)
        self.results = Results(self.alignment)
        self._walk = Walk(self.alignment, self.judge, ends_at_weights=self.results.is_resharded)

    @functools.cached_property
    def relevant(self) -> tuple[list[Node], list[Node]]:
        """Of A and of B, the nodes that lead to a result."""
        pairs = self.results.pairs
        return self.a.flow.ancestors(x for x, _ in pairs), self.b.flow.ancestors(
            y for _, y in pairs
        )

    @functools.cached_property
    def unpaired(self) -> tuple[list[Node], list[Node]]:
        if self.alignment.is_complete:
            return [], []
        alignment, (ours, theirs) = self.alignment, self.relevant
        return (
            [n for n in ours if n not in alignment.of_a and not alignment.is_looked_through(n)],
            [n for n in theirs if n not in alignment.of_b and not alignment.is_looked_through(n)],
        )

    def fork(self, pairs: list[Pair] | None = None) -> Fork | None:
        """Behind these tensors, or else behind the step's results."""
        found = self._walk.first(self.results.pairs if pairs is None else pairs)
        if found is None and pairs is None and (sources := self._other_sources()):
            return self._walk.first(sources)
        return found

    def explain(self, fork: Fork) -> Parting:
        parting = Explainer(self.judge, self._walk, self.alignment, self.results).explain(fork)
        if parting.kind == "rounding" and not self.judge.tolerance.is_exact:
            return self._below_tolerance(fork) or parting
        return parting

    def _below_tolerance(self, beyond: Fork) -> Parting | None:
        """What began within the tolerance and then outgrew it need not be rounding."""
        judge = Judge(self.a, self.b, EXACT)
        walk = Walk(self.alignment, judge, ends_at_weights=self.results.is_resharded)
        if (fork := walk.first([(beyond.x, beyond.y)])) is None:
            return None
        parting = Explainer(judge, walk, self.alignment, self.results).explain(fork)
        is_small = parting.kind != "argument" and is_rounding(fork.x, fork.y)
        if is_small or parting.kind in ("rounding", "dtype", "unknown"):
            return None
        parting.message += f" The tolerance is first exceeded at {beyond.b.name}."
        return parting

    def can_tell(self) -> bool:
        return any(self.judge(x, y) in (SAME, ALIKE, DIFFERENT) for x, y in self.results.pairs)

    def has_equal_weights(self) -> bool:
        """Bit for bit, as the step begins."""
        ours, theirs, names = self.a.step.tensors, self.b.step.tensors, self.results.names
        weights = [name for name in names if f"{name}.grad" in names]
        pairs = ((ours[names[name]], theirs[name]) for name in weights)
        return bool(weights) and all(self.judge(x, y) is SAME for x, y in pairs)

    def are_related(self) -> bool:
        """Any two programs have some op in common, so it takes values, shapes or source lines."""
        alignment = self.alignment
        if alignment.is_by_name:
            return bool(self.results.pairs)
        if self.results.is_resharded or self._shares_weights():
            return True
        ours, theirs = (_of_the_model(side.nodes) for side in (self.a, self.b))
        pairs = [(a.outputs[0], b.outputs[0]) for b in theirs if (a := alignment.of_b.get(b))]
        shaped = sum(x.layout.shape == y.layout.shape != () for x, y in pairs)
        if shaped >= _LEAST_SHARED_OPS * min(len(ours), len(theirs)) and shaped:
            return True
        if any(_is_telling(y) and fingerprint(x) == fingerprint(y) for x, y in pairs):
            return True
        lines = {alignment.code(n, False) for n in ours}, {alignment.code(n, True) for n in theirs}
        shared = (lines[0] & lines[1]) - {""}
        return bool(pairs) and len(shared) > _LEAST_SHARED_LINES * min(map(len, lines))

    def _shares_weights(self) -> bool:
        a, b = self.a.flow, self.b.flow
        shapes = [{(n, flow.named[n].layout.shape) for n in flow.trained} for flow in (a, b)]
        return len(shapes[0] & shapes[1]) > max(*map(len, shapes), 2) / 2

    def _other_sources(self) -> list[Pair]:
        """Data that differs counts even where rounding has absorbed it, if the code is the same."""
        of_b = self.alignment.of_b
        pairs = [
            (of_b[node].outputs[0], node.outputs[0])
            for node in self.b.nodes
            if not node.inputs and node in of_b and _is_fresh(node)
        ]
        pairs = [(x, y) for x, y in pairs if x.layout.dtype == y.layout.dtype]
        pairs = [pair for pair in pairs if self.judge(*pair) is DIFFERENT]
        relevant = set(self.relevant[1] if pairs else ())
        if not (pairs := [(x, y) for x, y in pairs if y.node in relevant]):
            return []
        is_edited = any(self.unpaired) or any(
            arguments.changes(of_b[node], node) for node in self.relevant[1] if node in of_b
        )
        return [] if is_edited else pairs


def _is_fresh(node: Node) -> bool:
    """What an earlier step wrote may lie in memory that it filled only in part."""
    if node.kind is Kind.LEAF:
        return not (node.site.related or node.outputs[0].own_name)
    return node.is_from_outside or bool(node.site.traits & Trait.RANDOM)


def _of_the_model(nodes: list[Node]) -> list[Node]:
    def first(stages: Container[Stage]) -> list[Node]:
        found = (n for n in nodes if n.stage in stages and n.kind is Kind.COMPUTE and n.outputs)
        return list(itertools.islice(found, _MOST_SAMPLED))

    return first([Stage.FORWARD]) or first(list(Stage))


def _is_telling(tensor: Tensor) -> bool:
    summary = tensor.summary
    return summary is not None and summary.min < summary.max and not summary.max.is_integer()
