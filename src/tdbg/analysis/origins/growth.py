"""The history of an overflow: where, and at which step, the values began to grow."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

import numpy as np

from tdbg.analysis.verdict import Growth
from tdbg.analysis.wording import figure
from tdbg.model.dtypes import Array
from tdbg.model.graph import LEARNING_RATE, LOSS, Tensor
from tdbg.model.summary import Summary
from tdbg.recording.part import Part

_USUAL = 3.0  # times the usual size, up to which a value has not begun to grow
_GROWN = 30.0
_RECENT_STEPS = 24
_COLUMNS = 6

Series = dict[int, float]  # the largest magnitude, by step in rising order; thinning leaves gaps


class _Onset(NamedTuple):
    step: int  # the first of those kept at which it had grown
    before: int  # the one kept before that
    usual: float
    rise: float  # the logarithm of how much it grew
    is_from_start: bool


def of_overflow(part: Part, operand: Tensor, last: int) -> Growth | None:
    series = {name: _sizes(part.history.series(name), last) for name in part.history.names}
    series.pop(LEARNING_RATE, None)
    recent = (step for step in part.kept_steps if last - _RECENT_STEPS < step <= last)
    summaries = {step: s for step in recent if (s := part.summary_named(step, operand.name))}
    own = series[operand.name] = series.get(operand.name) or _sizes(summaries, last)
    onsets = _onsets(series, last)
    if not (rises := [onsets[name].rise for name in (operand.name, LOSS) if name in onsets]):
        return _sudden(operand.name, own, last)
    # Counters grow in any run, and so does whatever starts at 0.
    leaders = [
        name
        for name, onset in onsets.items()
        if name in (operand.name, LOSS)
        or (onset.rise > min(rises) / 4 and next(iter(series[name].values())) != 0)
    ]
    first = min(leaders, key=lambda name: (onsets[name].step, name != LOSS, -onsets[name].rise))
    shown = {name: series[name] for name in (first, LOSS, operand.name) if series.get(name)}
    rates = {step: s.max for step, s in part.history.series(LEARNING_RATE).items() if step <= last}
    return _gradual(first, onsets[first], shown, rates, last, has_diverged=LOSS in onsets)


def _gradual(
    name: str, onset: _Onset, shown: dict[str, Series], rates: Series, last: int, has_diverged: bool
) -> Growth:
    subject, when = "the loss" if name == LOSS else name, f"at step {onset.step}"
    if onset.step > onset.before + 1:
        when = f"between steps {onset.before} and {onset.step}"
    text = (
        f"The growth began {when}, in {subject}, whose size had been about {figure(onset.usual)}."
    )
    if onset.is_from_start and onset.before:
        text = f"By step {onset.before}, the earliest that is kept, {subject} was already growing."
    elif onset.is_from_start:
        text = f"The growth began with the first update, in {subject}."
    advice = f"Find what makes {subject} grow from step to step, and normalise or bound it."
    if remark := _about_rates(rates, onset.step):
        text, advice = f"{text} {remark}", "Check the learning rate's schedule."
        shown = shown | {"learning rate": rates}
    elif has_diverged:
        advice = "Training diverged: lower the learning rate, or clip the gradients."
    steps = _spread([step for step in shown[name] if step >= onset.before], last)
    return Growth(text, onset.step, steps, _table(shown, steps), [advice])


def _sizes(summaries: dict[int, Summary], last: int) -> Series:
    return {
        step: math.nan if summary.nan else math.inf if summary.inf else summary.magnitude
        for step, summary in summaries.items()
        if step <= last
    }


def _onsets(series: dict[str, Series], last: int) -> dict[str, _Onset]:
    """A small weight that drifts towards the size of the others is only learning."""
    weights = {name for name, sizes in series.items() if sizes and f"{name}.grad" in series}
    starts = [next(iter(series[name].values())) for name in weights]
    ordinary = float(np.median(starts)) if starts else 0.0
    found = {
        name: _onset(sizes, last, ordinary if name in weights else 0.0)
        for name, sizes in series.items()
    }
    return {name: onset for name, onset in found.items() if onset}


def _onset(sizes: Series, last: int, least: float) -> _Onset | None:
    """Where it left its usual size and its noise for good, if it had grown before the last step.

    Sizes below `least` count as that.
    """
    steps = [step for step, size in sizes.items() if step < last and 0 < size < math.inf]
    if len(steps) < 2:
        return None
    logs = np.log([max(sizes[step], least) for step in steps])
    floor = np.minimum.accumulate(logs[::-1])[::-1]  # the least that it is from each step on
    at, end = len(logs) - 1, len(logs)
    while at < end:  # Each round judges the usual size by the steps before the last one's onset.
        quiet, end = logs[:at], at
        noise = float(np.median(np.abs(np.diff(quiet)))) if at > 1 else 0.0
        ceiling = np.median(quiet) + max(math.log(_USUAL), 3 * noise)
        at = max(min(int(np.searchsorted(floor, ceiling, "right")), at), 1)
    while at > 1 and _is_climbing(logs[:at]):
        at -= 1
    if (rise := float(logs[-1] - np.median(logs[:at]))) < math.log(_GROWN):
        return None
    size = float(np.median([sizes[step] for step in steps[:at]]))
    return _Onset(steps[at], steps[at - 1], size, rise, at == 1)


def _is_climbing(logs: Array) -> bool:
    """Whether the last is a recent record, and no mere drift. A steady climb is not noise."""
    is_record = logs[-1] > logs[-_RECENT_STEPS:-1].max()
    return bool(is_record and logs[-1] > np.median(logs[:-1]) + math.log(_USUAL) / 2)


def _sudden(name: str, sizes: Series, last: int) -> Growth | None:
    before = [size for step, size in sizes.items() if step < last and math.isfinite(size)]
    if not before or not math.isfinite(sizes.get(last, math.nan)):
        return None
    if sizes[last] > _USUAL * max(before):
        earlier = f"{len(before):,} earlier steps"
        if len(before) == 1:
            earlier = "the step before" if last - 1 in sizes else "an earlier step"
        text = (
            f"It came at once: the largest magnitude in {name} is {figure(sizes[last])}, "
            f"and was at most {figure(max(before))} in {earlier}."
        )
        return Growth(text, None, [], {}, [])
    steps = _spread(list(sizes), last)
    text = f"{name} was near this size in an earlier step too."
    return Growth(text, None, steps, _table({name: sizes}, steps), [])


def _about_rates(rates: Series, began: int) -> str:
    if negative := [step for step, rate in rates.items() if rate < 0]:
        return f"The learning rate turned negative at step {negative[0]}."
    steps = [step for step in rates if began - _RECENT_STEPS <= step <= began]
    for earlier, later in reversed(list(itertools.pairwise(steps))):
        if later == earlier + 1 and 0 < 5 * rates[earlier] <= rates[later]:
            change = f"from {figure(rates[earlier])} to {figure(rates[later])}"
            return f"The learning rate jumped {change} at step {later}."
    return ""


def _spread(steps: list[int], last: int) -> list[int]:
    """The first two, a few between, and the last two."""
    steps = sorted({*steps, last})
    if len(steps) <= _COLUMNS:
        return steps
    between = [steps[len(steps) * third // 3] for third in (1, 2)]
    return sorted({*steps[:2], *between, *steps[-2:]})


def _table(series: dict[str, Series], steps: list[int]) -> dict[str, list[str]]:
    return {
        name: [figure(sizes[step]) if step in sizes else "" for step in steps]
        for name, sizes in series.items()
    }
