"""How far each op's result lies from the other run's, and how much of that the op itself adds."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tdbg.analysis.diff.agreement import estimated_error
from tdbg.analysis.diff.runs import RankPair
from tdbg.analysis.diff.steps import StepPair
from tdbg.analysis.replaying.replay import Replayer
from tdbg.errors import UsageError
from tdbg.model.dtypes import INEXACT, Array, computable
from tdbg.model.graph import Node, Tensor
from tdbg.model.op import Kind, Stage, Trait
from tdbg.recording.part import Part

_MOST_REPLAYED = 10_000  # ops
_PASSES = (Stage.FORWARD, Stage.BACKWARD, Stage.RECOMPUTE)


class OpError(NamedTuple):
    """`error` is relative, and `added` is what it has beyond the worst of the op's inputs."""

    a: Node
    b: Node
    depth: int
    error: float
    added: float


class Errors(NamedTuple):
    step: int
    is_replayed: bool
    ops: list[OpError]

    def ranked(self) -> list[OpError]:
        return sorted((op for op in self.ops if op.added > 0), key=lambda op: -op.added)

    def by_depth(self) -> list[OpError]:
        """The worst at each depth."""
        worst = {op.depth: op for op in sorted(self.ops, key=lambda op: op.error) if op.error}
        return [worst[depth] for depth in sorted(worst)]


class _OnOtherWeights:
    """A part whose weights are the other run's, as the steps before have led them apart."""

    def __init__(self, part: Part, other: Part, twins: dict[Tensor, Tensor]) -> None:
        self._part, self._other, self._twins = part, other, twins
        self.has, self.random_state = part.has, part.random_state

    def stored(self, tensor: Tensor) -> Array | None:
        own, twin = self._part.stored(tensor), self._twins.get(tensor)
        lent = None if twin is None else self._other.stored(twin)
        if own is None or lent is None or lent.shape != own.shape:
            return own
        return lent.astype(own.dtype)


def measure(ranks: RankPair, parted: StepPair, on_op: Callable[[int, int], None]) -> Errors:
    """By replay of the first step that has values, or else by the summaries of `parted`."""
    a, b = ranks.a, ranks.b
    steps = set(a.steps_with_values) & set(b.steps_with_values) & set(ranks.with_ops)
    steps = {step for step in steps if step >= parted.number}
    if steps and not parted.alignment.is_by_name and len(parted.b.nodes) <= _MOST_REPLAYED:
        try:
            return _by_replay(ranks, min(steps), min(steps) > parted.number, on_op)
        except UsageError:
            pass  # The framework, a device or a leaf is missing.
    return Errors(parted.number, False, _attribute(parted, estimated_error))


def _by_replay(
    ranks: RankPair, step: int, has_drifted: bool, on_op: Callable[[int, int], None]
) -> Errors:
    # The parts are read anew, since one loses the summaries that its replay would be held to.
    a, b = Part(ranks.a.path), Part(ranks.b.path)
    pair = StepPair(a, b, step, ranks.tolerance)
    replayers = [Replayer(a, a.status, on_op), Replayer(b, b.status, on_op)]
    if has_drifted:
        ours, theirs = pair.a.step.tensors, pair.b.step.tensors
        weights = [(ours[x], theirs[y]) for y, x in pair.results.names.items()]
        weights = [(x, y) for x, y in weights if x.node.kind is y.node.kind is Kind.LEAF]
        # The wider run borrows, as it can hold the other's weights exactly.
        is_b = sum(y.layout.itemsize - x.layout.itemsize for x, y in weights) > 0
        side, other = (pair.b, a) if is_b else (pair.a, b)
        twins = {y: x for x, y in weights} if is_b else dict(weights)
        store = _OnOtherWeights(side.part, other, twins)
        replayers[is_b] = Replayer(store, side.part.status, on_op)
        for node in side.nodes:
            for tensor in node.outputs:
                tensor.summary = None

    def error(x: Tensor, y: Tensor) -> float:
        held = (r.hold(t, with_ancestors=True) for r, t in zip(replayers, (x, y), strict=True))
        return _relative_error(*held)

    ops = _attribute(pair, error)
    if any(replayer.rounded for replayer in replayers):
        raise UsageError("replay rounds otherwise than the run did.")
    return Errors(step, True, ops)


def _attribute(pair: StepPair, error_of: Callable[[Tensor, Tensor], float]) -> list[OpError]:
    """A cast counts towards the op that reads it."""
    of_b, found = pair.alignment.of_b, []
    inherited: dict[Tensor, float] = {}
    depths: dict[Node, int] = {}
    for b in pair.relevant[1]:
        depth = max((depths.get(tensor.node, 0) for tensor in b.inputs), default=0)
        if b.site.traits & Trait.SHAPE_ONLY:
            depths[b] = depth
            continue
        before = max((inherited.get(tensor, 0.0) for tensor in b.inputs), default=0.0)
        a = of_b.get(b)
        inherited.update(dict.fromkeys(b.outputs, before))
        if a is not None and b.stage in _PASSES and b.kind in (Kind.COMPUTE, Kind.LEAF):
            errors = {
                y: error
                for x, y in zip(a.outputs, b.outputs, strict=False)
                if _are_numbers(x, y) and not math.isnan(error := error_of(x, y))
            }
            inherited.update(errors)
            if errors and b.inputs:
                depth, error = depth + 1, next(iter(errors.values()))
                added = error - before if error > before else 0.0
                found.append(OpError(a, b, depth, error, added))
        depths[b] = depth
    return found


def _are_numbers(x: Tensor, y: Tensor) -> bool:
    one, other = x.layout, y.layout
    is_readable = not (one.form or other.form) and one.shape == other.shape and bool(one.count)
    return is_readable and one.dtype in INEXACT and other.dtype in INEXACT


def _relative_error(ours: Array, theirs: Array) -> float:
    """The norm of the difference over the larger norm, so that neither run is the truth."""
    x, y = computable(ours), computable(theirs)
    is_finite = np.isfinite(x)
    if not np.array_equal(is_finite, np.isfinite(y)):
        return math.inf
    wide = np.result_type(x, y, np.float64)
    x, y = x[is_finite].astype(wide), y[is_finite].astype(wide)
    with np.errstate(all="ignore"):
        scale = max(float(np.linalg.norm(x)), float(np.linalg.norm(y)))
        return float(np.linalg.norm(x - y)) / scale if scale else 0.0
