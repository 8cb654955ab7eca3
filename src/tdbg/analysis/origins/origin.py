"""The walk from a harmed tensor back to the op where its non-finite value was born."""

from __future__ import annotations

import time
from dataclasses import dataclass

import numpy as np

from tdbg.analysis.elements import Element, first_bad, is_nan, same_memory, through_view
from tdbg.analysis.origins import crossing, flow, regions, round_trips
from tdbg.analysis.replaying.replay import Replayer
from tdbg.model import families
from tdbg.model.exchange import is_collective
from tdbg.model.graph import Block, Node, Ref, Tensor, most_nodes_in
from tdbg.model.layout import Index
from tdbg.model.op import Kind, Stage, Trait
from tdbg.recording.part import Part

_PROBING_SECONDS = 60.0  # after which the walk goes on by summaries alone
# Of a block. Each costs a replayed op and a kilobyte, however small it is.
_MOST_FETCHED = 10_000  # tensors


@dataclass
class Trail:
    """`path` runs from the birth of the value to the harm.

    The origin is the birth, unless that wrote a mask on purpose. Then it is the op that failed to
    remove the mask. `has_gap` says that the path skips ops, which were thinned away or would not
    fit in memory, and `is_cut_short` that the birth itself is gone. `is_traced` says that values
    showed the very element of the origin to reach the harm.
    """

    path: list[Element]
    origin_at: int
    has_gap: bool
    is_cut_short: bool
    is_traced: bool
    crosses_python: bool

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


def trace(
    part: Part,
    replayer: Replayer,
    harmed: Tensor,
    at: Index | None = None,
    *,
    by_values: bool = True,
) -> Trail:
    """From the element `at`, or else from the first bad one."""
    return _Walk(part, replayer, by_values).follow(Element(harmed, at))


class _Walk:
    def __init__(self, part: Part, replayer: Replayer, by_values: bool) -> None:
        self._part, self._replayer, self._by_values = part, replayer, by_values
        self._deadline = time.monotonic() + _PROBING_SECONDS
        # For the blocks on its way. The other half is for those of the origin and its operands.
        self._room = most_nodes_in(replayer.memory // 2)
        self._fetched: set[Block] = set()
        self._entered: set[Node] = set()
        self._has_gap = self._is_cut_short = self._crosses_python = False

    def follow(self, start: Element) -> Trail:
        path: list[Element] = []
        element: Element | None = start
        self._room -= len(start.tensor.node.block.nodes)
        guessed: set[Tensor] = set()  # where one of several bad elements was taken on trust
        while element is not None:
            summary = element.tensor.summary
            if path and element.at is None and not (summary and summary.nonfinite == 1):
                guessed.add(element.tensor)
            path.append(self._pinned_down(element))
            if (inside := self._inside_region(path[-1])) is not None:
                element = inside
                continue
            element = self._previous(path)
            if element is not None and element.tensor.ref >= path[-1].tensor.ref:
                break  # Only a forged recording leads forwards.
        path.reverse()
        origin_at = self._origin_on(path)
        is_traced = guessed.isdisjoint(tensor for tensor, _ in path[origin_at:])
        return Trail(
            path, origin_at, self._has_gap, self._is_cut_short, is_traced, self._crosses_python
        )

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

    def _inside_region(self, element: Element) -> Element | None:
        """The same output of a compiled region, as its ops gave it one by one."""
        tensor = element.tensor
        if tensor.node in self._entered or (opened := regions.opened(tensor.node)) is None:
            return None
        self._entered.add(tensor.node)
        twin = opened.inputs[tensor.slot] if tensor.slot < len(opened.inputs) else None
        if twin is None or twin is tensor or not twin.is_nonfinite:
            return None
        if self._by_values:  # The way here did not lead through the region's ops.
            self._replayer.prefetch(_worth_fetching(twin))
        twin_at = self._pinned_down(Element(twin, None)).at
        values = None if element.at is None or twin_at is None else self._replayer.peek(twin)
        is_alike = twin.layout.shape == tensor.layout.shape
        is_same = values is not None and is_alike and not np.isfinite(values[element.at])
        return Element(twin, element.at if is_same else twin_at)

    def _previous(self, path: list[Element]) -> Element | None:
        element = path[-1]
        tensor, node = element.tensor, element.tensor.node
        if node.kind in (Kind.LEAF, Kind.VIEW, Kind.REREAD):
            return through_view(element) or self._in_earlier_block(path)
        if is_collective(node):
            return crossing.own_share(self._replayer, path)
        if node.kind is Kind.OPAQUE:
            found = flow.by_summaries(tensor)
            return None if found is None or found.tensor.deliberate else found
        needed = [tensor, *(source for source in tensor.sources if source.is_nonfinite)]
        if len(needed) > 1 and not node.site.traits & Trait.POINTWISE:  # It will be run again.
            needed += [source for source in node.inputs if source.summary is not None]
        has_values = element.at is not None and all(map(self._replayer.is_at_hand, needed))
        if has_values and time.monotonic() < self._deadline:
            return flow.by_values(self._replayer, element) or self._through_python(tensor)
        return flow.by_summaries(tensor) or self._through_python(tensor)

    def _through_python(self, tensor: Tensor) -> Element | None:
        source = round_trips.source_of(self._part, tensor)
        self._crosses_python |= source is not None
        return None if source is None else Element(source, None)

    def _in_earlier_block(self, path: list[Element]) -> Element | None:
        element = path[-1]
        # Of a large tensor that was only viewed, it is the view that knows where it came from.
        aliases = (e.tensor for e in reversed(path) if e.tensor.buffer == element.tensor.buffer)
        in_block = (t for t in aliases if t.node.block is element.tensor.node.block)
        earlier = next((tensor.earlier for tensor in in_block if tensor.earlier), ())
        if (result := crossing.last_writer(self._part, element.tensor)) is not None:
            return same_memory(element, result)
        if not earlier:
            return None
        for ref in earlier[:-1]:
            write = self._part.tensor(ref) if self._may_read(ref, earlier[-1]) else None
            if write is not None and (found := same_memory(element, write)):
                return found
        birth = self._part.tensor(earlier[-1])
        self._has_gap, self._is_cut_short = True, birth is None
        return Element(birth, None) if birth else None

    def _may_read(self, write: Ref, birth: Ref) -> bool:
        """Once it has used up its room, the walk goes straight to a birth that is kept."""
        nodes = self._part.nodes_to_read(write.serial)
        if nodes and write.serial != birth.serial:
            if nodes > self._room and self._part.has_block(birth.serial):
                return False
            self._room -= nodes
        return True

    def _origin_on(self, path: list[Element]) -> int:
        birth = path[0].tensor
        is_mask = birth.deliberate and birth.node.kind is not Kind.OPAQUE
        is_mask &= not is_collective(birth.node)
        if not is_mask or is_nan(self._replayer, path[0]):
            return 0
        # A logarithm of 0 may be a mask or a mistake. What becomes of it tells.
        is_plain = birth.node.meaning != "log" and not birth.node.block.notes
        picked_at = 0
        for at, element in enumerate(path[1:], 1):
            node = element.tensor.node
            is_added = (
                node.meaning in families.ADD_TO_PRODUCTS and path[at - 1].tensor is node.inputs[0]
            )
            is_combined = families.combines_elements(node.site) and not is_added
            if is_nan(self._replayer, element) or is_combined:
                if node.meaning in families.EXPECT_MASKS:
                    return at
                return (picked_at or at) if is_plain else 0
            if node.meaning in (*families.GATHERS, "topk") and node.block is birth.node.block:
                picked_at = at
        return picked_at if is_plain else 0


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
        for tensor in ordered[:_MOST_FETCHED]
        for needed in (*tensor.node.inputs, tensor)
        if needed.summary is not None
    ]
