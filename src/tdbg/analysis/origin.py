"""The walk from a harmed tensor back to the op where its non-finite value was born."""

from __future__ import annotations

import time
from dataclasses import dataclass

from tdbg.analysis import flow
from tdbg.analysis.elements import Element, first_bad, is_nan, same_memory, through_view
from tdbg.analysis.replay import Replayer
from tdbg.model import families
from tdbg.model.graph import Block, Tensor
from tdbg.model.op import Kind, Stage, Trait, nonfinite_numbers
from tdbg.recording.part import Part

_PROBING_SECONDS = 60.0  # after which the walk goes on by summaries alone
_RECENT_NODES = 64


@dataclass
class Trail:
    """`path` runs from the birth of the value to the harm.

    The origin is the birth, unless that wrote a mask on purpose. Then it is the op that failed to
    remove the mask. `has_gap` says that the path passes steps which were thinned away, and
    `is_cut_short` that the birth itself lies in one. `is_traced` says that values showed the very
    element of the origin to reach the harm.
    """

    path: list[Element]
    origin_at: int
    has_gap: bool
    is_cut_short: bool
    is_traced: bool

    @property
    def origin(self) -> Element:
        return self.path[self.origin_at]

    @property
    def step(self) -> int:
        """Data that was prepared or loaded ahead belongs to the step that uses it."""
        nodes = [tensor.node for tensor, _ in self.path[self.origin_at :]]
        user = (node for node in nodes if node.stage not in (Stage.SETUP, Stage.LOADING))
        return next(user, nodes[-1]).block.step

    @property
    def phase(self) -> str:
        node = self.origin.tensor.node
        later = [tensor for tensor, _ in self.path[self.origin_at :]]
        # What looked like the tail of its own step may lead to the loss of a later one.
        leads_to_loss = any(tensor in tensor.node.block.losses for tensor in later)
        is_ahead = (
            node.phase == "optimizer" and leads_to_loss and not any(t.own_name for t in later)
        )
        return "forward" if node.stage is Stage.RECOMPUTE or is_ahead else node.phase


def trace(part: Part, replayer: Replayer, harmed: Tensor, *, by_values: bool = True) -> Trail:
    return _Walk(part, replayer, by_values).follow(harmed)


class _Walk:
    def __init__(self, part: Part, replayer: Replayer, by_values: bool) -> None:
        self._part, self._replayer, self._by_values = part, replayer, by_values
        self._deadline = time.monotonic() + _PROBING_SECONDS
        self._fetched: set[Block] = set()
        self._has_gap = self._is_cut_short = False

    def follow(self, harmed: Tensor) -> Trail:
        path: list[Element] = []
        element: Element | None = Element(harmed, None)
        guessed: set[Tensor] = set()  # where one of several bad elements was taken on trust
        while element is not None:
            summary = element.tensor.summary
            if path and element.at is None and not (summary and summary.nonfinite == 1):
                guessed.add(element.tensor)
            path.append(self._pinned_down(element))
            element = self._previous(path)
            if element is not None and element.tensor.ref >= path[-1].tensor.ref:
                break  # Only a forged recording leads forwards.
        path.reverse()
        origin_at = self._origin_on(path)
        is_traced = guessed.isdisjoint(tensor for tensor, _ in path[origin_at:])
        return Trail(path, origin_at, self._has_gap, self._is_cut_short, is_traced)

    def _pinned_down(self, element: Element) -> Element:
        tensor = element.tensor
        if not self._by_values:
            return element
        if tensor.node.block not in self._fetched:
            self._fetched.add(tensor.node.block)
            self._replayer.prefetch(_worth_fetching(tensor))
        if element.at is None and self._replayer.is_at_hand(tensor):
            return Element(tensor, first_bad(self._replayer.value(tensor)))
        return element

    def _previous(self, path: list[Element]) -> Element | None:
        element = path[-1]
        tensor, node = element.tensor, element.tensor.node
        if node.kind in (Kind.LEAF, Kind.VIEW, Kind.REREAD):
            return through_view(element) or self._in_earlier_block(path)
        if node.kind is Kind.OPAQUE:
            found = flow.by_summaries(tensor)
            return None if found is None or found.tensor.deliberate else found
        needed = [tensor, *(source for source in tensor.sources if source.is_nonfinite)]
        if len(needed) > 1 and not node.site.traits & Trait.POINTWISE:  # It will be run again.
            needed += [source for source in node.inputs if source.summary is not None]
        has_values = element.at is not None and all(map(self._replayer.is_at_hand, needed))
        if has_values and time.monotonic() < self._deadline:
            return flow.by_values(self._replayer, element) or _through_python(tensor)
        return flow.by_summaries(tensor) or _through_python(tensor)

    def _in_earlier_block(self, path: list[Element]) -> Element | None:
        element = path[-1]
        # Of a large tensor that was only viewed, it is the view that knows where it came from.
        aliases = (e.tensor for e in reversed(path) if e.tensor.buffer == element.tensor.buffer)
        in_block = (t for t in aliases if t.node.block is element.tensor.node.block)
        earlier = next((tensor.earlier for tensor in in_block if tensor.earlier), ())
        if not earlier:
            return None
        writes = [self._part.tensor(ref) for ref in earlier[:-1]]
        for write in writes:
            if write is not None and (found := same_memory(element, write)):
                return found
        birth = self._part.tensor(earlier[-1])
        self._has_gap, self._is_cut_short = True, birth is None
        return Element(birth, None) if birth else None

    def _origin_on(self, path: list[Element]) -> int:
        birth = path[0].tensor
        is_mask = birth.deliberate and birth.node.kind is not Kind.OPAQUE
        if not is_mask or is_nan(self._replayer, path[0]):
            return 0
        picked_at = 0
        for at, element in enumerate(path[1:], 1):
            node = element.tensor.node
            if is_nan(self._replayer, element) or families.combines_elements(node.site):
                return at if node.op in families.EXPECT_MASKS or not picked_at else picked_at
            if node.op in families.GATHERS and node.block is birth.node.block:
                picked_at = at
        return picked_at


def _worth_fetching(start: Tensor) -> list[Tensor]:
    """The non-finite ancestors and their operands. Those nearest the birth come first."""
    found, waiting = {start}, [start]
    while waiting:
        for source in waiting.pop().sources:
            if source not in found and (source.is_nonfinite or source.summary is None):
                found.add(source)
                waiting.append(source)
    ordered = sorted(found, key=lambda tensor: (tensor.deliberate, tensor.position))
    return [
        needed
        for tensor in ordered
        for needed in (*tensor.node.inputs, tensor)
        if needed.summary is not None
    ]


def _through_python(tensor: Tensor) -> Element | None:
    """A non-finite number among an op's arguments may have come from `item()`."""
    node = tensor.node
    is_number = node.op in families.IMPORTS or nonfinite_numbers([node.args, node.kwargs])
    if tensor.deliberate or not is_number:
        return None
    recent = node.block.nodes[max(node.position - _RECENT_NODES, 0) : node.position]
    for earlier in reversed(recent):
        if earlier.op == "local_scalar_dense" and earlier.inputs[0].is_nonfinite:
            return Element(earlier.inputs[0], None)
    return None
