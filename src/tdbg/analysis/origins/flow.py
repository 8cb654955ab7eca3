"""One step of the walk: which non-finite input element made this output element non-finite."""

from __future__ import annotations

import bisect
import math
from typing import NamedTuple

import numpy as np

from tdbg.analysis.elements import Element, broadcast_from, is_nan, number, unravel
from tdbg.analysis.replaying.replay import Replayer
from tdbg.errors import ValueUnavailable
from tdbg.model import families
from tdbg.model.dtypes import Array, computable
from tdbg.model.graph import Tensor
from tdbg.model.op import Trait

_HARMLESS = 0.625  # stands in for a non-finite element, and is in the domain of nearly every op


class _Suspects(NamedTuple):
    tensor: Tensor
    positions: Array  # flat


def by_summaries(tensor: Tensor) -> Element | None:
    """The likeliest input, judged without values: NaN before Inf, and accidents before masks."""
    has_nan = tensor.summary is None or tensor.summary.nan > 0
    sources = [
        source
        for source in tensor.sources
        if source.summary is not None and (source.summary.inf or (has_nan and source.summary.nan))
    ]

    def rank(source: Tensor) -> tuple[bool, ...]:
        assert source.summary is not None
        return (
            not (has_nan and source.summary.nan),
            source.deliberate,
            source.buffer == tensor.buffer,
        )

    source = min(sources, key=rank, default=None) or _unsummarised_carrier(tensor)
    return Element(source, None) if source else None


def by_values(replayer: Replayer, element: Element) -> Element | None:
    """The input element that really flowed, or None if the value was born here."""
    tensor = element.tensor
    if not any(source.is_nonfinite for source in tensor.sources):
        return by_summaries(tensor)
    try:
        if tensor.node.site.traits & Trait.POINTWISE:
            return _pointwise(replayer, element)
        return _by_probing(replayer, element)
    except ValueUnavailable:
        return by_summaries(tensor)


def _unsummarised_carrier(tensor: Tensor, depth: int = 16) -> Tensor | None:
    """An input that may hold the value unseen: a sparse tensor, or a table too large to read."""
    for source in tensor.sources:
        if source.summary is not None:
            continue
        if not source.layout.form:
            if tensor.node.meaning in families.MOVES:
                return source
        elif any(earlier.is_nonfinite for earlier in source.sources) or (
            depth and _unsummarised_carrier(source, depth - 1)
        ):
            return source
    return None


def _pointwise(replayer: Replayer, element: Element) -> Element | None:
    tensor = element.tensor
    sources = _selected(replayer, element) or tensor.sources
    candidates = [broadcast_from(element, source) for source in sources if source.is_nonfinite]
    values = [number(replayer, candidate) for candidate in candidates]
    result = number(replayer, element)
    if result is None or None in values:
        raise ValueUnavailable("an operand is missing")
    bad = [
        (not math.isnan(value), candidate.tensor.deliberate, order)
        for order, (candidate, value) in enumerate(zip(candidates, values, strict=True))
        if value is not None and (math.isinf(value) or (math.isnan(value) and math.isnan(result)))
    ]
    return candidates[min(bad)[2]] if bad else None


def _selected(replayer: Replayer, element: Element) -> list[Tensor]:
    """For an op that picks by a condition: the condition, and the operand that it picked."""
    node = element.tensor.node
    if node.meaning not in ("where", "masked_fill"):
        return []
    first, second, third = (value for _, value in node.operands()[:3])
    condition, if_true, if_false = (
        (first, second, third) if node.meaning == "where" else (second, third, first)
    )
    is_true = number(replayer, broadcast_from(element, condition))
    if is_true is None:
        raise ValueUnavailable("the condition is missing")
    picked = if_true if is_true else if_false
    return [condition, picked] if isinstance(picked, Tensor) else [condition]


def _by_probing(replayer: Replayer, element: Element) -> Element | None:
    """Works for any op: heal the inputs, then give back bad elements until the result is bad again.

    The last one given back is one that the result depends on.
    """
    tensor, at = element
    assert at is not None
    suspects = _suspects(replayer, element)
    healed = {}
    for source in filter(lambda source: source.is_nonfinite, tensor.sources):
        healed[source] = array = replayer.value(source).copy(order="C")
        array[~np.isfinite(computable(array))] = _HARMLESS

    def is_bad_with(count: int) -> bool:
        inputs = dict(healed)
        for source, positions in suspects:
            if count > 0:
                given_back = positions[:count]
                inputs[source] = inputs[source].copy()
                inputs[source].flat[given_back] = replayer.value(source).flat[given_back]
            count -= len(positions)
        result = replayer.rerun(tensor.node, inputs)[tensor.slot]
        if result.shape != tensor.layout.shape:
            raise ValueUnavailable("the result's shape depends on the values")
        return not np.isfinite(computable(np.asarray(result[at])))

    total = sum(len(group.positions) for group in suspects)
    if not total or is_bad_with(0):
        return None
    needed = 1 if is_bad_with(1) else bisect.bisect_left(range(total), True, 2, key=is_bad_with)
    for source, positions in suspects:
        if needed <= len(positions):
            return Element(source, unravel(positions[needed - 1], source.layout.shape))
        needed -= len(positions)
    return None


def _suspects(replayer: Replayer, element: Element) -> list[_Suspects]:
    """The bad elements of the inputs, the likeliest first."""
    tensor = element.tensor
    sources = [source for source in dict.fromkeys(tensor.sources) if source.is_nonfinite]
    sources.sort(key=lambda source: source.deliberate)
    groups = [
        _Suspects(source, _from_same_row(element, test(computable(replayer.value(source)))))
        for test in ([np.isnan, np.isinf] if is_nan(replayer, element) else [np.isinf])
        for source in sources
    ]
    return [group for group in groups if len(group.positions)]


def _from_same_row(element: Element, is_bad: Array) -> Array:
    """Most ops work row by row, so starting there spares a search of a flooded tensor."""
    positions, shape = np.flatnonzero(is_bad), element.tensor.layout.shape
    if not element.at or len(shape) < 2:
        return positions
    row = int(np.ravel_multi_index(element.at[:-1], shape[:-1]))
    start = row * is_bad.size // math.prod(shape[:-1])
    return np.roll(positions, -int(np.searchsorted(positions, start)))
