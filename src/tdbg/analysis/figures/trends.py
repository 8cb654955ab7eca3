"""A tensor's statistics over the steps of a run."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from tdbg.analysis.figures.course import loss_names
from tdbg.model.graph import LOSS, Step, Tensor
from tdbg.model.summary import Summary
from tdbg.recording.part import Part

# All but the two counts are of the finite elements, and NaN if there is none.
STATISTICS: dict[str, Callable[[Summary], float]] = {
    "max_abs": lambda summary: max(abs(summary.min), abs(summary.max)),
    "mean_abs": lambda summary: summary.mean_abs,
    "norm": lambda summary: summary.finite_norm,
    "mean": lambda summary: summary.mean,
    "std": lambda summary: math.sqrt(summary.variance),
    "min": lambda summary: summary.min,
    "max": lambda summary: summary.max,
    "zero": lambda summary: summary.zero,
    "nonfinite": lambda summary: summary.nonfinite,
}


class Trend(NamedTuple):
    """`summaries` are by step, in rising order.

    `history_name` is its name in the run's history. It is None if the history does not have it,
    so that only steps whose ops were kept are covered.
    """

    summaries: dict[int, Summary]
    history_name: str | None

    def values(self, statistic: str) -> list[float]:
        return list(map(STATISTICS[statistic], self.summaries.values()))


def gather(part: Part, subject: Tensor | str, steps: Iterable[Step] | None = None) -> Trend:
    """Of a tensor in any step, or of a name such as `loss`. An unknown name has no summaries.

    `steps` stands in for the part's kept steps, for a caller that shows progress. It is read only
    if the history does not have the tensor.
    """
    name = subject if isinstance(subject, str) else subject.name
    known = name if name in part.history.names else None
    if known is None and isinstance(subject, Tensor):
        known = _loss_name(part, subject)
    if known is not None:
        return Trend(part.history.series(known), known)
    summaries = {}
    for step in map(part.step, part.kept_steps) if steps is None else steps:
        if (tensor := step.tensors.get(name)) is not None and tensor.summary is not None:
            summaries[step.number] = tensor.summary
    return Trend(summaries, None)


def _loss_name(part: Part, tensor: Tensor) -> str | None:
    """A step can have several losses, and not each is in the history. Its value tells which."""
    block = tensor.node.block
    if tensor not in block.losses:
        return None
    names = loss_names(part.history)
    names.sort(key=lambda name: name != f"{LOSS}_{block.losses.index(tensor) + 1}")
    for name in names:
        recorded = part.history.series(name).get(block.step)
        if recorded and (tensor.summary is None or recorded.agrees_with(tensor.summary)):
            return name
    return None
