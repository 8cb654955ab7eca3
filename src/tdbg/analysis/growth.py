"""The history of an overflow: where, and at which step, the values began to grow."""

from __future__ import annotations

import math
import statistics
from dataclasses import dataclass

from tdbg.analysis.wording import figure
from tdbg.model.graph import LEARNING_RATE, LOSS, Tensor
from tdbg.model.summary import Summary
from tdbg.recording.part import Part

_USUAL = 3.0  # times the usual size, up to which a value has not begun to grow
_GROWN = 30.0
_COLUMNS = 6

Series = dict[int, float]


@dataclass(frozen=True)
class Growth:
    """`table` holds the largest magnitude of a few tensors at `steps`. `began` may be None."""

    text: str
    began: int | None
    steps: list[int]
    table: dict[str, list[str]]
    advice: list[str]


def of_overflow(part: Part, operand: Tensor, last: int) -> Growth | None:
    series = {name: _sizes(part.history.series(name), last) for name in part.history.names}
    series.pop(LEARNING_RATE, None)
    tensors = {s: part.step(s).tensors.get(operand.name) for s in part.kept_steps if last - 24 < s}
    summaries = {step: t.summary for step, t in tensors.items() if t and t.summary}
    own = series[operand.name] = series.get(operand.name) or _sizes(summaries, last)
    onsets = {
        name: onset for name, sizes in series.items() if (onset := _onset(sizes, last)) is not None
    }
    rates = {step: s.max for step, s in part.history.series(LEARNING_RATE).items() if step <= last}
    if not onsets:
        return _sudden(operand.name, own, last)
    first = min(
        onsets, key=lambda name: (onsets[name], -max(series[name].values()) / _usual(series[name]))
    )
    began = onsets[first]
    text = (
        f"The growth began at step {began}, in {'the loss' if first == LOSS else first}, "
        f"whose size had been about {figure(_usual(series[first]))}."
    )
    advice = ["Training diverged: lower the learning rate, or clip the gradients."]
    if remark := _about_rates(rates, began):
        text, advice = f"{text} {remark}", ["Check the learning rate's schedule."]
    steps = _spread(sorted(step for step in series[first] if step >= began - 1), last)
    shown = {name: series[name] for name in (first, LOSS, operand.name) if series.get(name)}
    shown |= {"learning rate": rates} if remark else {}
    table = {
        n: [figure(sizes[s]) if s in sizes else "" for s in steps] for n, sizes in shown.items()
    }
    return Growth(text, began, steps, table, advice)


def _sizes(summaries: dict[int, Summary], last: int) -> Series:
    return {
        step: math.nan if summary.nan else math.inf if summary.inf else summary.magnitude
        for step, summary in summaries.items()
        if step <= last
    }


def _usual(sizes: Series) -> float:
    values = sorted(size for size in sizes.values() if 0 < size < math.inf)
    return statistics.median(values[: len(values) // 2 + 1]) if values else math.inf


def _onset(sizes: Series, last: int) -> int | None:
    """The step from which on it stayed above its usual size, if it had grown before the last."""
    before = {step: size for step, size in sizes.items() if step < last and math.isfinite(size)}
    usual = _usual(before)
    if len(before) < 2 or before[max(before)] < _GROWN * usual:
        return None
    normal = max(step for step, size in before.items() if size <= _USUAL * usual)
    return min(step for step in before if step > normal)


def _sudden(name: str, sizes: Series, last: int) -> Growth | None:
    before = [size for step, size in sizes.items() if step < last and math.isfinite(size)]
    if not before or last not in sizes:
        return None
    steps = _spread(sorted(sizes), last)
    now, most = figure(sizes[last]), figure(max(before))
    if sizes[last] > _USUAL * max(before):
        return Growth(
            f"It came at once: {name} is {now} now, and was at most {most} before.",
            None,
            [],
            {},
            [],
        )
    table = {name: [figure(sizes[step]) if step in sizes else "" for step in steps]}
    return Growth(f"{name} was near this size in earlier steps too.", None, steps, table, [])


def _about_rates(rates: Series, began: int) -> str:
    if negative := [step for step, rate in rates.items() if rate < 0]:
        return f"The learning rate has been negative since step {negative[0]}."
    steps = [step for step in rates if step <= began]
    for earlier, later in reversed(list(zip(steps, steps[1:], strict=False))[-20:]):
        if 0 < 5 * rates[earlier] <= rates[later]:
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
