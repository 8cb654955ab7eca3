"""Follows the offending operand further back: to where the zero, or the outlier, was made."""

from __future__ import annotations

import math

import numpy as np

from tdbg.analysis.elements import (
    Element,
    broadcast_from,
    computable,
    number,
    through_view,
    unravel,
)
from tdbg.analysis.replay import Replayer
from tdbg.analysis.scene import Offence
from tdbg.errors import ValueUnavailable
from tdbg.model import families
from tdbg.model.dtypes import Array
from tdbg.model.graph import Node, Tensor
from tdbg.model.op import Kind, Trait
from tdbg.recording.part import Part

_MOST_HOPS = 200
_UNUSUAL = 3.0  # times its size in the step before
_SELECTORS = ("condition", "mask", "index", "indices")


def follow(part: Part, replayer: Replayer, start: Element, offence: Offence) -> list[Element]:
    """The elements that carried the offence, from the operand back to where it began."""
    replayer.prefetch(_ancestors(start.tensor))
    chain = [_pinned_down(replayer, start, offence)]
    while len(chain) < _MOST_HOPS:
        element = chain[-1]
        previous = through_view(element)
        if previous is None and element.tensor.node.kind is Kind.COMPUTE:
            previous = _carrier(part, replayer, element, offence)
        if previous is None:
            break
        chain.append(_pinned_down(replayer, previous, offence))
    return chain


def a_step_before(part: Part, tensor: Tensor) -> Tensor | None:
    step = tensor.node.block.step - 1
    return part.step(step).tensors.get(tensor.name) if step in part.kept_steps else None


def moved_from(replayer: Replayer, element: Element) -> Element | None:
    """For an op that only moves elements: run it on their serial numbers to see which it moved."""
    tensor, at = element
    named = [(name, value) for name, value in tensor.node.operands() if name not in _SELECTORS]
    sources = [
        item
        for _, value in named
        for item in (value if isinstance(value, list) else [value])
        if isinstance(item, Tensor)
    ]
    if len(sources) == 1 and (tensor.node.op in (*families.CASTS, "clone") or at is None):
        return broadcast_from(element, sources[0])
    if at is None or not all(map(replayer.is_at_hand, sources)):
        return None
    numbered, first = {}, 0.5  # The half tells these apart from a number that the op fills in.
    for source in dict.fromkeys(sources):
        numbered[source] = first + np.arange(source.layout.count).reshape(source.layout.shape)
        first += source.layout.count
    try:
        found = float(
            replayer.rerun(
                tensor.node, {s: np.asarray(a) for s, a in numbered.items()}, widen=True
            )[tensor.slot][at]
        )
    except (ValueUnavailable, IndexError):
        return None
    for source, numbers in numbered.items():
        if numbers.size and found % 1 == 0.5 and numbers.flat[0] <= found <= numbers.flat[-1]:
            return Element(source, unravel(int(found - numbers.flat[0]), source.layout.shape))
    return None


def _ancestors(start: Tensor) -> list[Tensor]:
    found = {start: None}
    waiting = [start]
    while waiting and len(found) < 4 * _MOST_HOPS:
        for source in waiting.pop(0).node.inputs:
            if source not in found and source.summary is not None:
                found[source] = None
                waiting.append(source)
    return list(found)


def _pinned_down(replayer: Replayer, element: Element, offence: Offence) -> Element:
    tensor = element.tensor
    if element.at is not None or not tensor.layout.count or not replayer.is_at_hand(tensor):
        return element
    if offence not in ("zero", "negative", "large"):
        return element
    return Element(
        tensor, unravel(np.argmax(_score(replayer.value(tensor), offence)), tensor.layout.shape)
    )


def _score(array: Array, offence: Offence) -> Array:
    values = np.abs(array) if np.iscomplexobj(array) else computable(array).astype(np.float64)
    scores: Array = (
        -values if offence == "negative" else np.abs(values) * (-1 if offence == "zero" else 1)
    )
    return np.where(np.isfinite(scores), scores, -math.inf)


def _carrier(part: Part, replayer: Replayer, element: Element, offence: Offence) -> Element | None:
    """The input element that already had the offence, or None if this op brought it about."""
    tensor, node = element.tensor, element.tensor.node
    if offence == "empty":  # Indexing is what leaves few elements.
        same = [s for s in tensor.sources if s.layout.shape == tensor.layout.shape]
        return Element(same[0], None) if same and node.op not in families.GATHERS else None
    if node.op in families.MOVES:
        return moved_from(replayer, element)
    if offence == "large":
        return _unusual_input(part, replayer, element)
    if offence not in ("zero", "negative"):
        return None
    for source in tensor.sources:
        found = _lined_up(replayer, element, source, "large" if offence == "zero" else offence)
        value = found and replayer.is_at_hand(source) and number(replayer, found)
        if isinstance(value, float) and (value == 0 if offence == "zero" else value < 0):
            return found
    return None


def _lined_up(
    replayer: Replayer, element: Element, source: Tensor, offence: Offence
) -> Element | None:
    """The element of `source` that went into this one. For a reduction, the most offending."""
    node, at = element.tensor.node, element.at
    if node.site.traits & Trait.POINTWISE:
        return broadcast_from(element, source)
    dims = _reduced_dims(node, source)
    if dims is None or at is None or not source.layout.count or not replayer.is_at_hand(source):
        return None
    rank = len(source.layout.shape)
    kept = iter([i for dim, i in enumerate(at) if len(at) < rank or dim not in dims])
    window = [slice(None) if dim in dims else slice(i := next(kept), i + 1) for dim in range(rank)]
    scores = _score(replayer.value(source)[(*window, ...)], offence)
    inside = unravel(np.argmax(scores), scores.shape)
    return Element(
        source, tuple((part.start or 0) + i for part, i in zip(window, inside, strict=True))
    )


def _reduced_dims(node: Node, source: Tensor) -> set[int] | None:
    rank = len(source.layout.shape)
    if not node.site.traits & Trait.REDUCTION or source is not node.inputs[0]:
        return None
    dims = dict(node.operands()).get("dim")
    dims = [dims] if isinstance(dims, int) else dims or range(rank)
    return {dim % max(rank, 1) for dim in dims}


def _unusual_input(part: Part, replayer: Replayer, element: Element) -> Element | None:
    def unusualness(source: Tensor) -> float:
        now, before = source.summary, a_step_before(part, source)
        if now is None or not now.magnitude:
            return 0.0
        if before is not None and before.summary is not None and before.summary.magnitude:
            return now.magnitude / before.summary.magnitude
        return now.magnitude / (now.mean_abs or now.magnitude) / 10

    source = max(element.tensor.sources, key=unusualness, default=None)
    if source is None or unusualness(source) < _UNUSUAL:
        return None
    return _lined_up(replayer, element, source, "large") or Element(source, None)
