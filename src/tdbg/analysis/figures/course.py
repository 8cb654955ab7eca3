"""The course of a run: a few figures for each step."""

from __future__ import annotations

import math
import re
from typing import NamedTuple

import numpy as np

from tdbg.analysis.updates import is_gradient
from tdbg.model.dtypes import Array
from tdbg.model.graph import LEARNING_RATE, LOSS
from tdbg.model.summary import Summary
from tdbg.recording.history import History
from tdbg.recording.part import Part

_NEVER_THINNED = 3  # steps


class StepFigures(NamedTuple):
    step: int
    loss: float | None
    gradient_norm: float | None
    learning_rate: float | None
    losses: list[float]  # one for each backward pass. `loss` is the first, or a non-finite one.


def course(part: Part) -> list[StepFigures]:
    """Each step of which anything is left."""
    history = part.history
    losses: dict[int, list[float]] = {}
    for name in loss_names(history):
        for step, summary in history.series(name).items():
            losses.setdefault(step, []).append(_mean(summary))
    rates = {step: _mean(summary) for step, summary in history.series(LEARNING_RATE).items()}
    norms = gradient_norms(history)
    steps = sorted(n for n in {*losses, *norms, *part.kept_steps} if 0 <= n < part.step_count)
    return [
        StepFigures(n, _telling(losses.get(n, [])), norms.get(n), rates.get(n), losses.get(n, []))
        for n in steps
    ]


def loss_names(history: History) -> list[str]:
    """A step's first loss is `loss`, and the others are `loss_2` and so on."""
    names = [name for name in history.names if re.fullmatch(rf"{LOSS}(_\d+)?", name)]
    return sorted(names, key=lambda name: (len(name), name))


def _telling(losses: list[float]) -> float | None:
    return min(losses, key=math.isfinite, default=None)


def _mean(summary: Summary) -> float:
    if summary.nan or (summary.neg_inf and summary.pos_inf):
        return np.nan
    return np.inf if summary.pos_inf else -np.inf if summary.neg_inf else summary.mean


def gradient_norms(history: History) -> dict[int, float]:
    """Left out where thinning has taken some of a step's gradients."""
    are_gradients = np.array([*map(is_gradient, history.names)], bool)
    entries = history.entries[are_gradients[history.entries["name"]]][::-1]
    if not len(entries):
        return {}
    # A step can be stored twice, and then the later entry holds.
    keys = entries["step"] * len(history.names) + entries["name"]
    entries = entries[np.unique(keys, return_index=True)[1]]
    steps, groups, counts = np.unique(entries["step"], return_inverse=True, return_counts=True)
    norms = np.sqrt(np.bincount(groups, _squares(entries["summary"])))
    is_whole = counts >= counts[-_NEVER_THINNED:].min()
    return dict(zip(steps[is_whole].tolist(), norms[is_whole].tolist(), strict=True))


def _squares(rows: Array) -> Array:
    finite = rows["negative"] + rows["zero"] + rows["positive"]
    with np.errstate(all="ignore"):
        squares = np.where(finite > 0, finite * (rows["variance"] + rows["mean"] ** 2), 0.0)
    squares[rows["neg_inf"] + rows["pos_inf"] > 0] = np.inf
    squares[rows["nan"] > 0] = np.nan
    return squares
