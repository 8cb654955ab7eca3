"""The graph of a step, and the relations of one tensor."""

from __future__ import annotations

import contextlib
from typing import Any

from tdbg.analysis.folding.tree import Group, Item
from tdbg.analysis.folding.unfolding import MOST_SHOWN, Unfolding
from tdbg.commands.cursor import Cursor
from tdbg.errors import UsageError
from tdbg.ui.web.graph import details, relations, search
from tdbg.ui.web.graph.drawing import Drawing
from tdbg.ui.web.graph.folded import folded
from tdbg.ui.web.graph.marks import Marks
from tdbg.ui.web.routes import Query, route

_MOST_HOPS = 12


@route("graph")
def graph(cursor: Cursor, query: Query) -> dict[str, Any]:
    """`open` lists groups, the most wanted first. It may name some that this step lacks."""
    if not cursor.index.nodes:
        raise UsageError(f"step {cursor.index.number} has no ops yet.")
    whole, marks = folded(cursor.index), Marks(cursor)
    unfolding, selected, crowded_out = Unfolding(whole.tree), None, 0
    with contextlib.suppress(UsageError):  # `graph/details` tells what is wrong with the name.
        unfolding.reveal(selected := _selected(cursor, query))
    if (keys := query.text("open", None)) is None:
        unfolding.open_at_first(marks.path_nodes or ([marks.fault.node] if marks.fault else []))
    else:
        groups = filter(None, map(whole.tree.group, keys.split(",")))
        crowded_out = sum(not unfolding.open(group) for group in groups)
    return Drawing(whole, unfolding, marks).data() | {
        "step": cursor.index.number,
        "nodes": len(whole.tree.nodes),
        "nonfinite": len(whole.wiring.suspects),
        "open": [group.key for group in unfolding.opened],
        "crowded_out": crowded_out,
        "most_shown": MOST_SHOWN,
        "selected": selected.key if isinstance(selected, Group) else selected and selected.name,
        "harm": _harm(cursor, marks),
    }


@route("graph/details")
def selected_details(cursor: Cursor, query: Query) -> dict[str, Any]:
    item = _selected(cursor, query)
    if isinstance(item, Group):
        return details.of_group(cursor, item)
    return details.of_node(cursor, item)


@route("graph/search")
def found(cursor: Cursor, query: Query) -> dict[str, Any]:
    return search.matches(cursor.index, query.text("text"))


@route("graph/relations")
def related(cursor: Cursor, query: Query) -> dict[str, Any]:
    return relations.around(cursor, cursor.tensor(query.text("name")))


def _selected(cursor: Cursor, query: Query) -> Item:
    if (key := query.text("group", None)) is not None:
        return folded(cursor.index).group(key)
    return cursor.node(query.text("node"))


def _harm(cursor: Cursor, marks: Marks) -> dict[str, Any] | None:
    """Of a long path, only the ends are listed."""
    if (verdict := cursor.verdict) is None:
        return None
    path, half = marks.path, _MOST_HOPS // 2
    listed = path if len(path) <= _MOST_HOPS else [*path[:half], *path[-half:]]
    return {
        "value": verdict.value,
        "step": verdict.recorded_step,
        "origin": verdict.origin.node,
        "hops": [*map(marks.tensor_data, listed)],
        "left_out": len(path) - len(listed),
    }
