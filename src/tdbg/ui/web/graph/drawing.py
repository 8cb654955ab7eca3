"""The boxes and edges of what is unfolded, with their places. Each phase is a column."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterator
from typing import Any

from tdbg.analysis.folding.tree import Group, Item
from tdbg.analysis.folding.unfolding import Unfolding
from tdbg.analysis.folding.wiring import Wire
from tdbg.commands import cells
from tdbg.model.graph import Node
from tdbg.model.op import Kind
from tdbg.ui.web.graph import geometry, layout
from tdbg.ui.web.graph.folded import Folded
from tdbg.ui.web.graph.marks import Marks, nonfinite_kind
from tdbg.ui.web.outputs import visible

# In pixels, as static/graph/shapes.js draws them.
_LETTER, _SMALL_LETTER, _PILL_MARGIN, _BOX_MARGIN, _SIGN, _GAP = 7.3, 6.1, 14, 24, 14, 6
_NODE_HEIGHT, _GROUP_HEIGHT, _COLUMN_GAP = 26, 32, 76

_LONGEST_LABEL, _MOST_BADGES = 48, 3
_HARM_WEIGHT = 8
# The time of a layout follows the number of boxes that its edges pass.
_MOST_PASSED = 4000

Data = dict[str, Any]


class Drawing:
    def __init__(self, graph: Folded, unfolding: Unfolding, marks: Marks) -> None:
        self._graph, self._tree, self._opened = graph, graph.tree, unfolding.opened
        self._items = list(unfolding.shown())
        self._numbers = dict(zip(self._items, itertools.count()))
        self._ends = [at for at, item in enumerate(self._items) if item not in self._opened]
        self._starts = [self._tree.span(self._items[at])[0] for at in self._ends]
        self._path = [at for at, _ in itertools.groupby(map(self._box_of, marks.path_nodes))]
        self._faults = {self._box_of(marks.fault.node): marks.fault.label} if marks.fault else {}
        self._badges: dict[int, dict[str, None]] = {}
        for tensor, hits in marks.hits.items():
            badges = self._badges.setdefault(self._box_of(tensor.node), {})
            badges |= dict.fromkeys(hit["badge"] for hit in hits)

    def data(self) -> Data:
        boxes, edges, left = [*map(self._box, itertools.count(), self._items)], self._edges(), 0.0
        firsts = [self._numbers[phase] for phase in self._tree.phases]
        unrouted = 0
        for first, stop in itertools.pairwise([*firsts, len(boxes)]):
            own = [e for e in edges if first <= e["source"] < stop and first <= e["target"] < stop]
            routable = list(_routable(own))
            _place(boxes[first:stop], routable, first, left)
            unrouted += len(own) - len(routable)
            left += boxes[first]["width"] + _COLUMN_GAP
        handovers = self._handovers(firsts)
        return {
            "boxes": boxes,
            "edges": edges,
            "handovers": handovers,
            "unrouted": unrouted,
            "is_stacked": not layout.HAS_LIBRARY,
        }

    def _box_of(self, node: Node) -> int:
        return self._ends[bisect.bisect_right(self._starts, self._tree.places[node]) - 1]

    def _box(self, number: int, item: Item) -> Data:
        holder, is_open = self._tree.holder(item), item in self._opened
        suspects = [] if is_open else self._graph.suspects(item)
        badges = list(self._badges.get(number, ()))
        if len(badges) > _MOST_BADGES:
            badges[_MOST_BADGES - 1 :] = [f"+{len(badges) - _MOST_BADGES + 1}"]
        box = {
            **(_group_facts(item) if isinstance(item, Group) else _node_facts(item)),
            "label": _shortened(visible(self._tree.label(item))),
            "parent": holder and self._numbers[holder],
            "open": is_open,
            "nonfinite": nonfinite_kind([t for node in suspects for t in node.outputs]),
            "badges": badges,
            "harm": number in self._path,
            "fault": self._faults.get(number, ""),
        }
        height = _GROUP_HEIGHT if isinstance(item, Group) else _NODE_HEIGHT
        return box | {"width": _width(box, isinstance(item, Group)), "height": height}

    def _edges(self) -> list[Data]:
        ends, hops = self._ends, set(itertools.pairwise(self._path))
        wires = {
            (ends[w.source], ends[w.target]): w for w in self._graph.wiring.between(self._starts)
        }
        for source, target in sorted(hops):  # A hop from block to block of a step is no input.
            wires.setdefault((source, target), Wire(source, target, 1, True))
        return [
            {
                "source": source,
                "target": target,
                "count": wire.tensors,
                "nonfinite": wire.is_suspect,
                "harm": (source, target) in hops,
                "points": None,
            }
            for (source, target), wire in wires.items()
        ]

    def _handovers(self, firsts: list[int]) -> list[Data]:
        """How many tensors each phase gives to the next."""
        return [
            {"source": firsts[wire.source], "target": firsts[wire.target], "count": wire.tensors}
            for wire in self._graph.wiring.between([phase.start for phase in self._tree.phases])
            if wire.target == wire.source + 1
        ]


def _group_facts(group: Group) -> Data:
    count = group.stop - group.start
    return {"kind": group.kind, "name": group.key, "note": f"{count:,} node{'s' * (count > 1)}"}


def _node_facts(node: Node) -> Data:
    kind = "leaf" if node.kind is Kind.LEAF else "view" if node.kind is Kind.VIEW else "op"
    note = f"{len(node.outputs)} outputs" if node.outputs[1:] else ""
    if len(node.outputs) == 1:
        note = _shortened(cells.shape(node.outputs[0].layout).replace(" ", ""))
    return {"kind": kind, "name": node.name, "note": note}


def _shortened(text: str) -> str:
    half = _LONGEST_LABEL // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[: half - 1]}…{text[-half:]}"


def _width(box: Data, has_sign: bool) -> int:
    pills = filter(None, [box["fault"], box["nonfinite"], *box["badges"]])
    width = _BOX_MARGIN + _SIGN * has_sign + _LETTER * len(box["label"])
    width += _GAP + _SMALL_LETTER * len(box["note"]) if box["note"] else 0
    return 2 * round((width + sum(_SMALL_LETTER * len(pill) + _PILL_MARGIN for pill in pills)) / 2)


def _routable(edges: list[Data]) -> Iterator[Data]:
    """All, unless they are too many: then those to the harm, and the shortest."""

    def passed(edge: Data) -> int:
        return int(abs(edge["target"] - edge["source"]))

    left = _MOST_PASSED
    for edge in sorted(edges, key=lambda edge: (not edge["harm"], passed(edge))):
        if (left := left - passed(edge)) >= 0:
            yield edge


def _place(boxes: list[Data], edges: list[Data], first: int, left: float) -> None:
    """Lay out one column, whose boxes are numbered from `first`."""
    placed = layout.lay_out(
        tuple(
            geometry.Box(b["width"], b["height"], None if b is boxes[0] else b["parent"] - first)
            for b in boxes
        ),
        tuple(
            geometry.Edge(
                e["source"] - first, e["target"] - first, _HARM_WEIGHT if e["harm"] else 1
            )
            for e in edges
        ),
    )
    for box, rectangle in zip(boxes, placed.boxes, strict=True):
        box |= rectangle._replace(x=rectangle.x + left)._asdict()
    for edge, route in zip(edges, placed.routes, strict=True):
        edge["points"] = [(x + left, y) for x, y in route]
