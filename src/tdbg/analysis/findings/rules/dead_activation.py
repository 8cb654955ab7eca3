"""Rectifiers whose units never fire.

A summary cannot tell a sparse layer from a dead one, so a layer with many zeros has its values
read for a few steps.
"""

from __future__ import annotations

import functools
from dataclasses import dataclass, field

import numpy as np

from tdbg.analysis import wording
from tdbg.analysis.findings import phrases
from tdbg.analysis.findings.look import Look
from tdbg.analysis.findings.pulse import Pulse
from tdbg.analysis.findings.rule import Rule
from tdbg.analysis.findings.run import Run
from tdbg.model import families
from tdbg.model.dtypes import Array
from tdbg.model.graph import Node
from tdbg.model.op import Site

_RECTIFIERS = families.names("relu relu6 hardtanh clamp clamp_min threshold maximum")
_DEAD, _DEAD_IF_STALLED = 0.9, 0.75  # of a layer's units
_LEAST_STEPS, _MOST_STEPS = 3, 32
_LEAST_SAMPLES, _LEAST_SAMPLES_AT_END = 256, 32
_MOST_GLANCED = 32

_Layer = tuple[str, str]


@dataclass
class _Tally:
    """How often each unit of a layer has fired after step `since`, in which `zeros` were 0."""

    since: int
    zeros: float
    axis: int
    firings: Array = field(default_factory=lambda: np.zeros(0, int))
    samples: int = 0

    def add(self, array: Array) -> None:
        fired = np.moveaxis(array != 0, self.axis, -1).reshape(-1, array.shape[self.axis])
        if not self.samples or len(self.firings) == fired.shape[1]:
            self.firings = fired.sum(0) + (self.firings if self.samples else 0)
            self.samples += len(fired)

    @property
    def dead_share(self) -> float:
        return float((self.firings == 0).mean()) if self.samples else 0.0

    def is_dead(self, share: float) -> bool:
        """Where many units fired just once, more samples would show more: Chao's estimate."""
        once, twice = (int((self.firings == count).sum()) for count in (1, 2))
        unseen = once * (once - 1) / (2 * (twice + 1))
        return self.dead_share - unseen / max(len(self.firings), 1) >= share

    def is_complete(self, step: int) -> bool:
        steps = step - self.since
        return (
            steps >= _MOST_STEPS
            or (steps >= _LEAST_STEPS and self.samples >= _LEAST_SAMPLES)
            or (self.samples > 0 and self.dead_share < _DEAD_IF_STALLED)
        )


class DeadActivation(Rule):
    kind = "dead_activation"
    explains = ("gradient_vanishing", "no_gradient", "weight_not_changed")

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._tallies: dict[_Layer, _Tally] = {}
        self._most_zeros = _DEAD_IF_STALLED  # the share above which a glance asks for a look

    def glance(self, pulse: Pulse) -> bool:
        if not pulse.is_training:
            return False
        if self._tallies:
            if not all(tally.is_complete(pulse.step) for tally in self._tallies.values()):
                return False
            if any(tally.dead_share >= _DEAD_IF_STALLED for tally in self._tallies.values()):
                return True
            self._tallies, self.run.readings = {}, {}
        if pulse.step % 2 or not (outputs := pulse.structure.outputs_of(_RECTIFIERS)):
            return False
        rows = map(pulse.row, outputs[:: len(outputs) // _MOST_GLANCED + 1])
        zeros = max(row.zero / max(row.zero + row.positive, 1) for row in rows)
        if zeros <= self._most_zeros:
            return False
        self._most_zeros = (1 + zeros) / 2
        return True

    def check(self, look: Look) -> None:
        layers = look.layers_before(node for node in look.forward if _is_rectifier(look, node))
        zeros = {layer: _zeros(nodes) for layer, nodes in layers.items()}
        judged = {
            layer: self._tallies.pop(layer)
            for layer, tally in list(self._tallies.items())
            if tally.is_complete(look.step)
            or (look.is_last and tally.samples >= _LEAST_SAMPLES_AT_END)
        }
        is_stalled = judged and look.is_stalled(0.5) and not look.may_have_converged
        limit = _DEAD_IF_STALLED if is_stalled else _DEAD
        dead = {k: judged[k] for k in layers if k in judged and judged[k].is_dead(limit)}
        for layer in layers.keys() & self.found.keys():
            if zeros[layer] < _DEAD_IF_STALLED:
                self.withdraw(look, layer)
        if dead and not self.has_open_warning:
            self._report(look, layers, dead)
        for layer, share in zeros.items():
            is_acquitted = layer in judged and share <= (1 + judged[layer].zeros) / 2
            if share >= _DEAD_IF_STALLED and not (is_acquitted or layer in self._tallies):
                self._tallies[layer] = _Tally(look.step, share, _unit_axis(look, layers[layer][0]))
        self._tallies = {} if self.has_open_warning else self._tallies
        self._ask_for_values(look, layers)

    def _ask_for_values(self, look: Look, layers: dict[_Layer, list[Node]]) -> None:
        """One line may serve several layers, which are told apart by their order."""
        tally_of = {n: self._tallies[k] for k in layers.keys() & self._tallies for n in layers[k]}
        by_site: dict[Site, list[_Tally | None]] = {look.live_site(n): [] for n in tally_of}
        for node in look.block.nodes if by_site else ():
            if (tallies := by_site.get(look.live_site(node))) is not None:
                tallies.append(tally_of.get(node))
        self.run.readings = {site: functools.partial(_add, each) for site, each in by_site.items()}

    def _report(
        self, look: Look, layers: dict[_Layer, list[Node]], dead: dict[_Layer, _Tally]
    ) -> None:
        (key, tally), *others = dead.items()
        node, given = layers[key][0], layers[key][0].inputs[0].summary
        before = list(look.weights_before(node.outputs[0]))
        update = next((u for u in look.pulse.updates if before[0] in u.gradients), None)
        clues = [(node.location, f"{phrases.percent(tally.dead_share)} of its units are dead")]
        if tally.since > 0 and update is not None:
            advice = f"They died in training, so lower {phrases.rate(update)}, or warm it up."
            clues += phrases.update_clues(self.run, update, "the update")[:1]
        else:
            advice = "They were dead from the start, so check the layer's initialisation."
            own = [name for name in before if phrases.layer_of(name) == key[0]]
            lowest = min(own, key=lambda name: getattr(self.run.weights[name].summary, "mean", 0))
            clues.append((phrases.made_at(self.run, lowest), f"{lowest} is set here"))
        activation = node.meaning.replace("relu", "ReLU")
        also = [f"{phrases.layer_name(k[0])} ({each.dead_share:.0%})" for k, each in others]
        after = (t.node for t in look.descendants(node.outputs) if t.node in look.leading_to_loss)
        self.report(
            look,
            key,
            phrases.sentences(
                f"{(tally.firings == 0).sum()} of the {len(tally.firings)} units of the "
                f"{activation} after {phrases.layer_name(key[0])} were 0 for "
                f"all {tally.samples:,} samples of {phrases.steps(tally.since + 1, look.step)}, so "
                "they get no gradient.",
                f"Most are dead after {wording.listing(also, 3)} too." if also else None,
            ),
            phrases.sentences(
                f"Their input is {wording.figure(given.mean)} on average." if given else None,
                advice,
                "LeakyReLU and GELU let a unit recover.",
            ),
            tensors=[layers[layer][0].outputs[0].name for layer in dead],
            clues=clues,
            since=tally.since,
            reach=[*before, *(name for each in after for name in look.weights_of(each))],
        )


def _is_rectifier(look: Look, node: Node) -> bool:
    """A hinge in a loss is one too, but is meant to end at 0."""
    if node.meaning not in _RECTIFIERS or (summary := node.outputs[0].summary) is None:
        return False
    if node in look.hidden:
        return not summary.negative and summary.count > 1
    is_output = look.source(node.inputs[0]).node.meaning in families.PRODUCTS
    return is_output and summary.zero == summary.count and look.is_stalled(0.5)


def _zeros(nodes: list[Node]) -> float:
    summaries = [summary for node in nodes if (summary := node.outputs[0].summary)]
    return sum(summary.zero for summary in summaries) / sum(summary.count for summary in summaries)


def _unit_axis(look: Look, node: Node) -> int:
    """A convolution's units are its channels."""
    makers = (tensor.node for tensor in look.ancestors(node.inputs[:1]))
    maker = next((each for each in makers if each.meaning in families.PRODUCTS), node)
    is_same_rank = len(maker.outputs[0].layout.shape) == len(node.outputs[0].layout.shape)
    return 1 if maker.meaning == "convolution" and is_same_rank else -1


def _add(tallies: list[_Tally | None], earlier_runs: int, array: Array) -> None:
    if (tally := tallies[earlier_runs % len(tallies)]) is not None and array.size:
        tally.add(np.atleast_2d(array))
