"""Operands made up from their summaries, where the recording has no values for them."""

from __future__ import annotations

import itertools
import math

import numpy as np

from tdbg.analysis.elements import first_bad
from tdbg.analysis.replaying.replay import Replayer
from tdbg.errors import ValueUnavailable
from tdbg.model.dtypes import NUMPY_DTYPES, Array
from tdbg.model.graph import Tensor
from tdbg.model.sketch import Fault, Sketch

_MOST_TRIALS = 64


def filled(tensor: Tensor, number: float) -> Array:
    layout = tensor.layout
    if layout.form:
        raise ValueUnavailable(f"{tensor.name} has no elements that tdbg reads: {layout}.")
    return np.broadcast_to(np.array(number).astype(NUMPY_DTYPES[layout.dtype]), layout.shape)


def extremes(tensor: Tensor) -> list[float]:
    """Values that the tensor is known to have held. Never NaN, which would prove nothing."""
    summary = tensor.summary
    if summary is None:
        return [0.0]
    held = {0.0: summary.zero, summary.max: 1, summary.min: 1}
    if tensor.deliberate:
        held[-math.inf] = summary.neg_inf
    return [x for x, count in held.items() if count and not math.isnan(x)] or [0.0]


def sketch(replayer: Replayer, fault: Fault) -> Sketch | None:
    """The origin's op alone, on the first constants that make it go wrong in the same way."""
    origin, sources = fault.tensor, list(dict.fromkeys(fault.tensor.sources))
    choices = itertools.product(*map(extremes, sources))
    for numbers in itertools.islice(choices, _MOST_TRIALS):
        try:
            given = dict(zip(sources, map(filled, sources, numbers), strict=True))
            others = {t: filled(t, 1) for t in origin.node.inputs}
            result = replayer.rerun(origin.node, others | given)[origin.slot]
        except ValueUnavailable:
            continue
        if (at := first_bad(result)) is not None and np.isnan(result[at]) == fault.is_nan:
            return Sketch(given, [origin], fault._replace(at=at))
    return None
