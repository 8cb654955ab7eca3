"""A loss that spikes or diverges."""

from __future__ import annotations

import itertools
import math
import statistics

from tdbg.analysis.findings import phrases
from tdbg.analysis.findings.look import Look
from tdbg.analysis.findings.pulse import Pulse
from tdbg.analysis.findings.rule import Rule
from tdbg.analysis.findings.run import LossSeries, Run
from tdbg.analysis.wording import figure
from tdbg.model import families
from tdbg.model.dtypes import INEXACT
from tdbg.model.graph import Node, Tensor
from tdbg.model.op import Site

_HISTORY = 8  # losses, before one can stand out
_SPREADS = 10  # how many times the range of those it must rise above the recent ones
_HUGE = 10  # times the highest loss so far, for a warning
_OUTLIER = 3  # times the size that the data had before
_DIVERGED, _DIVERGED_MOVING_TARGET = 10, 1e4  # times the first losses
_MOST_NOISE = 10
_RECOVERING = 100  # how far below its recent peak a loss is that has only had a spike
_UNTRAINED_LOSS = 1.0  # roughly, for a run that does not show its own


class LossSpike(Rule):
    kind = "loss_spike"
    sees_light = True
    explains = ("dead_activation", "saturated_activation")

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._usual_sizes: dict[object, float] = {}

    def glance(self, pulse: Pulse) -> bool:
        return any(self._is_news(pulse, site) for site in pulse.losses)

    def check(self, look: Look) -> None:
        data = _data(look)
        known = look.pulse.losses.keys() & self.run.losses.keys()
        inflations = {site: _inflation(look, site) for site in known}
        if site := next((s for s in look.pulse.losses if self._is_news(look.pulse, s)), None):
            self._report(look, site, data, inflations[site])
        else:
            self._usual_sizes = {key: _magnitude(tensor) for key, tensor in data.items()}

    def _is_news(self, pulse: Pulse, site: Site) -> bool:
        """Whether this step's loss is a spike, and a worse one than any told of."""
        series = self.run.losses.get(site)
        if series is None or len(series.recent) <= _HISTORY:
            return False
        step, loss = series.recent[-1]
        if step != pulse.step or loss <= 2 * abs(series.recent[-2][1]):
            return False
        before = [each for _, each in series.recent][:-1]
        spread = max(before[-_HISTORY:]) - min(before[-_HISTORY:])
        if loss < abs(series.start) / 2 or loss - max(before) < _SPREADS * spread:
            return False
        known = self.found.get(site)
        return known is None or (known.finding.severity == "info" and _is_huge(series))

    def _report(self, look: Look, site: Site, data: dict[object, Tensor], inflation: float) -> None:
        series, loss = self.run.losses[site], _loss_tensor(look, site)
        clues = [(loss.node.location, f"this loss is {figure(series.recent[-1][1])}")]
        usual = self._usual_sizes
        ratios = {t: _magnitude(t) / usual[key] for key, t in data.items() if usual.get(key)}
        outlier = max(ratios, key=ratios.__getitem__, default=None)
        before = [update for update in self.run.updates if update.step < look.step]
        advice = "Check that batch and its labels."
        least = _UNTRAINED_LOSS * self.run.is_resumed
        if outlier is not None and ratios[outlier] > _OUTLIER:
            least = 0.0
            size = _magnitude(outlier)
            advice = (
                f"The batch is at fault: {outlier.name} reaches {figure(size)}, against "
                f"{figure(size / ratios[outlier])} in an ordinary step. Clean or clip such data."
            )
        elif before:
            advice += (
                f" If they are sound, lower {phrases.rate(before[-1])} or clip the gradient, whose "
                f"norm was {figure(before[-1].norm)} in the update before."
            )
        self.report(
            look,
            site,
            f"The loss jumped to {figure(series.recent[-1][1])} in step {look.step}, from about "
            f"{figure(_usual(series))} in the steps before.{_in_words(inflation)}",
            advice,
            tensors=[loss.name],
            clues=clues,
            is_warning=_is_huge(series, inflation, least) and not look.has_moving_target,
        )


class LossDiverging(Rule):
    kind = "loss_diverging"
    sees_light = True
    explains = ("loss_spike", "dead_activation", "saturated_activation")

    def glance(self, pulse: Pulse) -> bool:
        sites = pulse.losses if pulse.step % _HISTORY == 0 else ()
        return any(s not in self.found and _rise(self.run.losses.get(s)) > _DIVERGED for s in sites)

    def check(self, look: Look) -> None:
        for site in look.pulse.losses.keys() & self.run.losses.keys():
            series, inflation = self.run.losses[site], _inflation(look, site)
            if series.level() <= series.start:
                self.withdraw(look, site)
            elif (rise := _rise(series)) > _DIVERGED and (look.is_last or not self.is_open(site)):
                # A critic's loss may begin at about 0, from which any rise is a large one.
                is_wild = rise / inflation > _DIVERGED_MOVING_TARGET and series.level() > 1
                is_clear = rise / inflation > _DIVERGED and not look.has_moving_target
                self._report(look, site, inflation, is_warning=is_wild or is_clear)

    def _report(self, look: Look, site: Site, inflation: float, *, is_warning: bool) -> None:
        series, loss = self.run.losses[site], _loss_tensor(look, site)
        calm = [step + 1 for step, each in series.recent if each <= 2 * abs(series.start)]
        since = max(calm, default=series.recent[0][0])
        update, level = next(reversed(self.run.updates), None), figure(series.level())
        clues = phrases.update_clues(self.run, update, "the update")[:1] if update else []
        self.report(
            look,
            site,
            f"The loss rose from {figure(series.start)} at first to about {level} by step "
            f"{look.step}.{_in_words(inflation)}",
            f"Lower {phrases.rate(update)}, and check the sign of the update and of each term.",
            tensors=[loss.name],
            clues=[*clues, (loss.node.location, f"this loss is about {level}")],
            since=self.found[site].finding.step if self.is_open(site) else since,
            is_warning=is_warning,
        )


def _rise(series: LossSeries | None) -> float:
    if series is None or len(series.recent) < _HISTORY or not series.start:
        return 0.0
    peak = max(loss for _, loss in series.recent)
    if peak > _RECOVERING * series.level(2):
        return 0.0
    # In a noisy loss, the start may have been a lucky batch.
    last = [loss for _, loss in series.recent][-_HISTORY:]
    noise = max([1.0, *(a / b for a, b in itertools.pairwise(last) if b > 0)])
    return series.level() / abs(series.start) / min(noise, _MOST_NOISE)


def _usual(series: LossSeries) -> float:
    return statistics.median([loss for _, loss in series.recent][-1 - _HISTORY : -1])


def _is_huge(series: LossSeries, inflation: float = 1.0, least: float = 0.0) -> bool:
    """A new task, or one hard sample, takes a loss back to about where it began."""
    *before, loss = (each for _, each in series.recent)
    return loss / inflation > _HUGE * max(map(abs, [least, *before, *series.first]))


def _inflation(look: Look, site: Site) -> float:
    """How many times larger the loss is than at the first look, by its multiplier alone."""
    series, loss = look.run.losses[site], _loss_tensor(look, site)
    if series.first_sizes is None:
        series.first_sizes = _multiplier(look, loss), _batch_size(look)
    multiplier, batch = series.first_sizes
    if loss.node.meaning == families.COMPILED and multiplier > 1:
        return max(_batch_size(look) / batch, 1.0)  # Its sum was seen when the call was opened.
    return max(_multiplier(look, loss) / multiplier, 1.0)


def _batch_size(look: Look) -> int:
    """In elements, of the largest tensor of data."""
    named = set(look.block.named.values())
    given = (t for node in look.forward for t in node.inputs if t.node.is_from_outside)
    return max([1, *(tensor.layout.count for tensor in given if tensor not in named)])


def _multiplier(look: Look, loss: Tensor) -> float:
    """Of the mean of its terms: their count if they are summed, times any scale."""
    scales, total = {loss: 1.0}, 0.0
    for node in reversed(look.forward):
        if scale := scales.pop(node.outputs[0], 0.0):
            factor, terms = _terms(node)
            total += 0.0 if terms else scale * factor
            for term in terms:
                scales[term] = scales.get(term, 0.0) + scale * factor
        if not scales:
            break
    total += sum(scales.values())
    return total if 0 < total < math.inf else 1.0


def _terms(node: Node) -> tuple[float, list[Tensor]]:
    """A factor, and the tensors whose means an op adds up and multiplies by that."""
    op, given = node.meaning, node.inputs
    if op == "sum":
        return given[0].layout.count / max(node.outputs[0].layout.count, 1), given[:1]
    if families.is_loss(op) and dict(node.operands()).get("reduction") == families.SUM:
        return given[:2][-1].layout.count, []
    numbers = [abs(each) for each in node.args if isinstance(each, int | float)]
    if op in ("mul", "div") and len(numbers) == 1 and 0 < numbers[0] < math.inf:
        return numbers[0] if op == "mul" else 1 / numbers[0], given[:1]
    if op in ("add", "sub") and len(node.outputs[0].layout.shape) <= 1:
        return 1.0, given
    if op in ("mean", "neg", "stack", "cat"):
        return 1 / max(len(given), 1), given
    return 1.0, given[-1:] if op in families.CASTS else []


def _in_words(inflation: float) -> str:
    """A sentence to append."""
    if inflation < 2:
        return ""
    return f" Its scale, or the count of its summed terms, grew {phrases.rough(inflation)} times."


def _loss_tensor(look: Look, site: Site) -> Tensor:
    return look.block.tensors[look.pulse.loss_positions[site]]


def _data(look: Look) -> dict[object, Tensor]:
    """The numbers that the model and the loss are given, by the place that takes them."""
    learned = look.learned
    return {
        (look.live_site(node), at): tensor
        for node in look.forward
        if not (learned.isdisjoint(node.inputs) or learned.issuperset(node.inputs))
        for at, tensor in enumerate(node.inputs)
        if tensor not in learned and tensor.layout.dtype in INEXACT
    }


def _magnitude(tensor: Tensor) -> float:
    return tensor.summary.magnitude if tensor.summary else 0.0
