"""First layers whose gradient is too small to learn from."""

from __future__ import annotations

import math

from tdbg.analysis.findings import gradient_path, phrases
from tdbg.analysis.findings.gradient_path import Hop
from tdbg.analysis.findings.look import Look
from tdbg.analysis.findings.phrases import layer_name, layer_of
from tdbg.analysis.findings.pulse import Update, typical_size
from tdbg.analysis.findings.rule import Rule
from tdbg.analysis.wording import figure
from tdbg.model import families
from tdbg.model.graph import Tensor

_TINY = 1e-6  # a layer's mean gradient
_TINY_SHARE = 1e-4  # of the largest layer's
_ALL_TINY = 1e-8
_LEAST_DECADES_LOST, _LEAST_BY_A_SIDE_INPUT = 3, 6
_MOST_BY_ONE_OP = 0.7  # of those
_RISE = 3
_UPDATES = 5
_LAYERS = families.PRODUCTS | {"embedding"}
_BEFORE_ADAPTER = families.CASTS | {"mul", "native_dropout"}  # On the CPU, dropout is a mul.


class GradientVanishing(Rule):
    kind = "gradient_vanishing"
    explains = ("weight_not_changed", "no_gradient")

    def check(self, look: Look) -> None:
        for update in look.pulse.updates:
            updates = self.run.applied(update.holder)
            if len(updates) >= max(look.patience, _UPDATES) and not update.is_skipped:
                self._check(look, updates)

    def _check(self, look: Look, updates: list[Update]) -> None:
        last, sizes = updates[-1], _layer_sizes(updates[-_UPDATES:])
        top = max(sizes.values(), default=0.0)
        # A run that has converged has small gradients everywhere too, but not from its start.
        course = self.run.courses[last.holder]
        is_from_start = course.peak_norm < 100 * last.norm and not course.takes_over
        is_everywhere = 0 < top < _ALL_TINY and is_from_start
        limit = math.inf if is_everywhere else min(_TINY, _TINY_SHARE * top)
        if not (names := _starved_first_layers(look, sizes, limit)):
            self.withdraw(look, last.holder)
        elif not self.is_open(last.holder):
            weakest = min(names, key=lambda name: last.size(name) or math.inf)
            path, layer = gradient_path.path(look, weakest), layer_of(weakest)
            is_rising = sizes[layer] > _RISE * _layer_sizes(updates[:_UPDATES]).get(layer, 0.0)
            is_fault = _is_gradual(path.in_model) and not (is_rising or _is_adapter(look, names))
            if is_fault and _is_side_input(look, names):
                lost = -gradient_path.decades(path.in_model)
                is_fault = lost > _LEAST_BY_A_SIDE_INPUT and look.is_stalled(0.9)
            if is_everywhere or is_fault:
                hops = path.in_model if _is_gradual(path.in_model) else path.in_loss
                self._report(look, last, names, weakest, hops, sizes, limit)

    def _report(
        self,
        look: Look,
        update: Update,
        names: list[str],
        weakest: str,
        hops: list[Hop],
        sizes: dict[str, float],
        limit: float,
    ) -> None:
        nearest, strongest = names[-1], max(sizes, key=sizes.__getitem__)
        series = self.run.history().series(f"{weakest}.grad")
        sound = max((n for n, each in series.items() if typical_size(each) >= limit), default=-1)
        culprit = gradient_path.culprit(hops, -1)
        if culprit is None or gradient_path.decades(hops) > -_LEAST_DECADES_LOST:
            culprit, advice = None, "It is that small from the loss on. Check the loss's scale."
        elif limit == math.inf and culprit.node not in look.hidden:
            advice = "Check the loss's scale. Add logarithms in place of multiplying probabilities."
        elif culprit.node.meaning in ("sigmoid", "tanh"):
            advice = "Use ReLU or GELU there, or add residual connections or normalisation."
        else:
            advice = "Initialise larger, as with kaiming_normal_, or add residual connections."
        self.report(
            look,
            update.holder,
            phrases.sentences(
                f"The gradient has vanished for {phrases.weights(names, self.run.weights)}. Its "
                f"mean size is {figure(sizes[layer_of(weakest)])} in "
                f"{layer_name(layer_of(weakest))}, and at most {figure(sizes[strongest])}, in "
                f"{layer_name(strongest)}.",
                culprit and culprit.sentence,
                f"It is below {phrases.rough(limit)} from {layer_name(layer_of(nearest))} back."
                if limit < math.inf
                else None,
            ),
            advice,
            tensors=[f"{name}.grad" for name in dict.fromkeys([weakest, *names])],
            clues=culprit.clues(look, nearest if look.weights_of(culprit.node) else None)
            if culprit
            else [(loss.node.location, "the loss") for loss in look.block.losses[:1]],
            since=next((step for step in series if step > sound), look.step),
            reach=names,
        )


def _layer_sizes(updates: list[Update]) -> dict[str, float]:
    """Each layer's largest, since a bias before a softmax or a normalisation rightly has none."""
    sizes: dict[str, float] = {}
    for update in updates:
        for name in update.gradients:
            if size := update.size(name):
                sizes[layer_of(name)] = max(sizes.get(layer_of(name), 0.0), size)
    return sizes


def _starved_first_layers(look: Look, sizes: dict[str, float], limit: float) -> list[str]:
    """In their order. Beside a residual connection a small gradient is no fault."""
    if min(sizes.values(), default=limit) >= limit:
        return []
    sound = (t for t, name in look.weights.items() if sizes.get(layer_of(name), 0.0) >= limit)
    fed = look.fed_by(sound)
    names: list[str] = []
    # A weight that is first cast or normalised has its place where that result is used.
    prepared = {tensor: [name] for tensor, name in look.weights.items()}
    for node in look.forward:
        used = list(dict.fromkeys(name for t in node.inputs for name in prepared.get(t, ())))
        if node.inputs and all(tensor in prepared for tensor in node.inputs):
            prepared.update(dict.fromkeys(node.outputs, used))
        elif node.outputs[0] not in fed:
            names += used
    return [name for name in dict.fromkeys(names) if layer_of(name) in sizes]


def _is_adapter(look: Look, starved: list[str]) -> bool:
    """Whether a frozen layer takes the same input. A branch beside that starts small on purpose."""
    of_starved: set[Tensor] = set()
    of_frozen: set[Tensor] = set()
    for node in (node for node in look.forward if node.meaning in _LAYERS):
        names = look.weights_of(node)
        given = {look.source(t, _BEFORE_ADAPTER) for t in node.inputs} - look.weights.keys()
        if not set(names).isdisjoint(starved):
            of_starved |= given
        elif names and not any(look.run.weights[name].weight.is_trainable for name in names):
            of_frozen |= given
    return not of_starved.isdisjoint(of_frozen)


def _is_side_input(look: Look, starved: list[str]) -> bool:
    """Whether another layer takes data too, as a recurrence does beside its first state."""
    return any(
        node.meaning in _LAYERS and bool(set(look.weights_of(node)) - set(starved))
        for node in look.forward
        if not look.learned.issuperset(node.inputs) and not look.learned.isdisjoint(node.inputs)
    )


def _is_gradual(hops: list[Hop]) -> bool:
    """One small factor is a gate, or a layer that starts near 0 on purpose."""
    lost = -gradient_path.decades(hops)
    return lost > _LEAST_DECADES_LOST and -min(h.decades for h in hops) < _MOST_BY_ONE_OP * lost
