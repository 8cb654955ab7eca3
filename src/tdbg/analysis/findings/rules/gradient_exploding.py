"""A gradient that grows by orders of magnitude, over the steps or through the layers."""

from __future__ import annotations

import math
import statistics

from tdbg.analysis.findings import gradient_path, phrases
from tdbg.analysis.findings.gradient_path import Path
from tdbg.analysis.findings.look import Look
from tdbg.analysis.findings.pulse import Pulse, Update
from tdbg.analysis.findings.rule import Rule
from tdbg.analysis.wording import figure, value_range
from tdbg.model import families
from tdbg.model.dtypes import INEXACT

_LEAST_NORM = 100.0
_GROWTH = 1e3  # over the norm of the first updates
_RECENT_UPDATES, _GROWN_UPDATES = 10, 3
_AMPLIFYING_DECADES, _TELLING_DECADES = 4, 2
_OVERSHOOT, _LEAST_NORM_OF_OVERSHOOT = 30, 1e3  # the first is the output's size over the targets'
# Their derivatives do not merely follow the size of the error.
_STEEP = families.names("div log sqrt rsqrt reciprocal exp")


class GradientExploding(Rule):
    kind = "gradient_exploding"
    explains = (
        "loss_spike",
        "loss_diverging",
        "dead_activation",
        "saturated_activation",
        "float16_near_overflow",
    )

    def glance(self, pulse: Pulse) -> bool:
        return any(self._has_grown(u) and not self.is_open(u.holder) for u in pulse.updates)

    def check(self, look: Look) -> None:
        for update in look.pulse.updates:
            key = update.holder
            if not update.norm > _LEAST_NORM:
                self.lapses(key)
                continue
            norms = {name: summary.norm for name, summary in update.gradients.items() if summary}
            weight = max(norms, key=norms.__getitem__)
            used = (name for node in look.forward for name in look.weights_of(node))
            path = gradient_path.path(look, next((n for n in used if n in norms), weight))
            since = None
            if self.is_open(key):  # At the end, it is told with the figures that it has reached.
                is_near_peak = update.norm >= self.run.courses[key].peak_norm / 10
                since = self.found[key].finding.step if look.is_last and is_near_peak else None
            elif self._has_grown(update):
                since = self._onset(weight, look.step)
            elif _amplifies(look, update, path):
                since = self.persists(look, key)
            else:
                self.lapses(key)
            if since is not None:
                self._report(look, update, weight, path, since)

    def _has_grown(self, update: Update) -> bool:
        if not update.norm > _LEAST_NORM:
            return False
        first = statistics.median(self.run.courses[update.holder].first_norms)
        limit = max(_GROWTH * first, _LEAST_NORM)
        recent = self.run.applied(update.holder)[-_RECENT_UPDATES:]
        return update.norm > limit and sum(u.norm > limit for u in recent) >= _GROWN_UPDATES

    def _onset(self, weight: str, step: int) -> int:
        """The step from which on it has stayed above ten times its first size."""
        series = self.run.history().series(f"{weight}.grad")
        first = next((summary.norm for summary in series.values() if summary.norm > 0), 0.0)
        calm = max((n for n, s in series.items() if n < step and s.norm <= 10 * first), default=-1)
        return next((n for n in series if n > calm), step)

    def _report(self, look: Look, update: Update, weight: str, path: Path, since: int) -> None:
        first, norm = self.run.courses[update.holder].first_norms[0], figure(update.norm)
        course = f"grew from {figure(first)} at first to" if update.norm > 10 * first else "is"
        steep = [hop for hop in path.in_loss if hop.node.meaning in _STEEP]
        hops = max(path.in_model, steep, key=gradient_path.decades)
        is_telling = gradient_path.decades(hops) >= _TELLING_DECADES
        culprit = gradient_path.culprit(hops, 1) if is_telling else None
        own = look.weights_of(culprit.node) if culprit else []
        own.sort(key=lambda name: (look.block.named[name].layout.count, "bias" not in name))
        if culprit is None or (own and culprit.times == 1):
            culprit, clues = (
                None,
                phrases.update_clues(self.run, update, f"applies a norm of {norm}"),
            )
            advice = (
                f"Lower {phrases.rate(update)}, check the scale of the inputs and targets from "
                f"step {since} on, or clip with clip_grad_norm_."
            )
        elif own and (summary := self.run.weights[own[-1]].summary):
            clues = culprit.clues(look, own[-1])
            advice = (
                f"{own[-1]} has a standard deviation of {figure(math.sqrt(summary.variance))}. "
                "Initialise it smaller, add normalisation, or clip with clip_grad_norm_."
            )
        else:
            clues = culprit.clues(look, None)
            given = [value_range(t.summary) for t in culprit.node.inputs if t.summary]
            given += [figure(number) for number in culprit.node.args if isinstance(number, float)]
            advice = (
                f"It is given {', and '.join(given)}. Bound that, or clip with clip_grad_norm_."
            )
        message = phrases.sentences(
            f"The gradient's norm {course} {norm} in step {look.step}, most of it in {weight}.",
            culprit and culprit.sentence,
        )
        tensors = [f"{weight}.grad"]
        self.report(look, update.holder, message, advice, tensors=tensors, clues=clues, since=since)


def _amplifies(look: Look, update: Update, path: Path) -> bool:
    """A model that has learnt to give large targets must amplify, so those do not count."""
    decades = gradient_path.decades(path.in_model)
    if decades > _AMPLIFYING_DECADES and not look.run.has_loss_fallen(0.5):
        return True
    if decades < _TELLING_DECADES or update.norm < _LEAST_NORM_OF_OVERSHOOT:
        return False
    in_loss = (n for n in look.forward if n not in look.hidden and not look.weights_of(n))
    given = (tensor for node in in_loss for tensor in node.inputs if tensor not in look.learned)
    targets = [t.summary.mean_abs for t in given if t.summary and t.layout.dtype in INEXACT]
    output = path.in_model[0].node.outputs[0].summary
    return output is not None and output.mean_abs > _OVERSHOOT * max([1.0, *targets])
