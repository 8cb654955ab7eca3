"""Follows the offending operand further back: to where the zero, or the outlier, was made."""

from __future__ import annotations

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from tdbg.analysis.elements import Element, broadcast_from, number_at_hand, through_view, unravel
from tdbg.analysis.origins import movement
from tdbg.analysis.origins.scene import Offence
from tdbg.analysis.origins.windows import Window, window
from tdbg.analysis.replaying.replay import Replayer
from tdbg.errors import ValueUnavailable
from tdbg.model import families
from tdbg.model.dtypes import computable
from tdbg.model.graph import Block, Node, Tensor
from tdbg.model.op import Kind, Trait
from tdbg.recording.part import Part

_MOST_HOPS = 200
_UNUSUAL = 3.0  # times its size in the step before
_NEGATED_OPERAND = {"sub": 1, "rsub": 0}


class Link(NamedTuple):
    """An element that carried the offence, with its value if that is known."""

    element: Element
    offence: Offence
    value: float | None

    @property
    def node(self) -> Node:
        return self.element.tensor.node


class Chain(NamedTuple):
    """From the operand back. With `is_unsure`, the last op may not have touched the element."""

    links: list[Link]
    is_unsure: bool = False


def follow(part: Part, replayer: Replayer, start: Element, offence: Offence) -> Chain:
    links: list[Link] = []
    fetched: set[Block] = set()
    element: Element | None = start
    while element is not None and len(links) < _MOST_HOPS:
        if element.tensor.node.block not in fetched:
            fetched.add(element.tensor.node.block)
            replayer.prefetch(_ancestors(element.tensor))
        link = _link(replayer, element, links[-1] if links else Link(start, offence, None))
        if links and not _has_offence(link):
            break
        links.append(link)
        try:
            element = _previous(part, replayer, link)
        except ValueUnavailable:
            return Chain(links, is_unsure=True)
    return Chain(links)


def a_step_before(part: Part, tensor: Tensor) -> Tensor | None:
    step = tensor.node.block.step - 1
    return part.tensor_named(step, tensor.name) if step in part.kept_steps else None


def _ancestors(start: Tensor) -> list[Tensor]:
    """The nearest first."""
    found, waiting = {start: None}, deque([start])
    while waiting and len(found) < 4 * _MOST_HOPS:
        for source in waiting.popleft().node.inputs:
            if source not in found and source.summary is not None:
                found[source] = None
                waiting.append(source)
    return list(found)


def _link(replayer: Replayer, element: Element, later: Link) -> Link:
    tensor, offence = element.tensor, later.offence
    if element.at is None and tensor.layout.count and offence != "empty":
        rank, summary = len(tensor.layout.shape), tensor.summary
        if summary and summary.min == summary.max and not summary.nonfinite:
            element = Element(tensor, (0,) * rank)
        elif offence != "value":
            element = _worst(replayer, tensor, (slice(0, None),) * rank, offence) or element
    value = number_at_hand(replayer, element)
    if value is None and _only_moves(later.node):
        value = later.value
    return Link(element, "zero" if offence == "value" and value == 0 else offence, value)


def _only_moves(node: Node) -> bool:
    return node.kind is not Kind.COMPUTE or node.meaning in movement.OPS


def _has_offence(link: Link) -> bool:
    if link.value is None or link.offence not in ("zero", "negative"):
        return True
    return link.value == 0 if link.offence == "zero" else link.value < 0


def _previous(part: Part, replayer: Replayer, link: Link) -> Element | None:
    """The element that already had the offence, or None if this op brought it about."""
    element, node = link.element, link.node
    if node.kind is Kind.LEAF:
        return movement.written_earlier(part, element)
    if node.kind is Kind.REREAD and element.at is None and len(node.inputs) > 1:
        raise ValueUnavailable("any of several writes may hold the element")
    if link.offence == "empty":
        return _as_few(element.tensor)
    if node.kind is not Kind.COMPUTE:
        return through_view(element)
    if node.meaning in movement.OPS:
        return movement.moved_from(replayer, element)
    if link.offence == "large":
        return _unusual_input(part, replayer, element)
    if link.offence == "value":
        sources = element.tensor.sources
        is_unary = len(sources) == 1 and node.site.traits & Trait.POINTWISE
        return broadcast_from(element, sources[0]) if is_unary else None
    return _offending_input(replayer, link)


def _as_few(tensor: Tensor) -> Element | None:
    """An input with as few elements. Indexing is what leaves few of them."""
    same = [source for source in tensor.sources if source.layout.count == tensor.layout.count]
    return Element(same[0], None) if same and tensor.node.meaning not in families.GATHERS else None


def _offending_input(replayer: Replayer, link: Link) -> Element | None:
    """A zero comes from an input that is all 0 where it counts, a negative from the lowest."""
    for source in _passing_on(link):
        inside = window(link.element, source)
        worst = "large" if link.offence == "zero" else link.offence
        found = None if inside is None else _worst(replayer, source, inside, worst)
        value = None if found is None else number_at_hand(replayer, found)
        if found and value is not None and _has_offence(Link(found, link.offence, value)):
            return found
    return None


def _passing_on(link: Link) -> list[Tensor]:
    """The inputs through which the op can hand on a zero or a sign."""
    node, tensor = link.node, link.element.tensor
    operands = [value for _, value in node.operands(tensor.slot)]
    if node.meaning in families.COMPARISONS:
        return tensor.sources if node.meaning in ("ne", "gt") and operands[1] == 0 else []
    if link.offence == "zero":
        return tensor.sources[-2:] if node.meaning in families.PRODUCTS else tensor.sources
    if node.meaning in families.PRODUCTS:
        return []
    negated = operands[_NEGATED_OPERAND[op]] if (op := node.meaning) in _NEGATED_OPERAND else None
    return [source for source in tensor.sources if source is not negated]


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
    inside = window(element, source)
    found = None if inside is None else _worst(replayer, source, inside, "large")
    return found or Element(source, None)


def _worst(replayer: Replayer, tensor: Tensor, inside: Window, offence: Offence) -> Element | None:
    """The most offending finite element in a window."""
    if not replayer.is_at_hand(tensor):
        return None
    array = np.asarray(replayer.value(tensor)[inside])
    values = np.abs(array) if np.iscomplexobj(array) else computable(array).astype(np.float64)
    scores = -values if offence == "negative" else np.abs(values) * (-1 if offence == "zero" else 1)
    at = unravel(np.argmax(np.where(np.isfinite(scores), scores, -math.inf)), array.shape)
    return Element(tensor, tuple(part.start + i for part, i in zip(inside, at, strict=True)))
