"""What the side panel tells of a node or of a group."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tdbg.analysis.folding.tree import Group
from tdbg.analysis.signature import signature
from tdbg.commands.browsing import ir
from tdbg.commands.cursor import Cursor
from tdbg.model.graph import Node, Tensor
from tdbg.ui.web.graph.folded import folded
from tdbg.ui.web.graph.marks import Marks

_MOST_ROWS = 40


def of_node(cursor: Cursor, node: Node) -> dict[str, Any]:
    index, marks, (slots, attributes) = cursor.index, Marks(cursor), signature(node)
    inputs = [(slot, tensor) for slot, listed in slots.items() for tensor in listed if tensor]
    relatives = {
        "Used by": index.recipients(node),
        "Differentiates": [node.forward] if node.forward else [],
        "Backward": index.gradients(node),
    }
    return {
        **brief(cursor, node),
        "attributes": [(key, ir.value_text(value)) for key, value in attributes.items()],
        "inputs": _rows(marks, inputs),
        "outputs": _rows(marks, [("", tensor) for tensor in node.outputs]),
        "relatives": [
            {"title": title, "total": len(nodes), "names": [n.name for n in nodes[:_MOST_ROWS]]}
            for title, nodes in relatives.items()
            if nodes
        ],
        "cause": fault.cause if (fault := marks.fault_at(node)) else "",
        "hop": _hop(marks.path_nodes, node),
    }


def of_group(cursor: Cursor, group: Group) -> dict[str, Any]:
    graph, marks = folded(cursor.index), Marks(cursor)
    taken, given = graph.wiring.crossing(group.start, group.stop)
    # Most of what crosses a module's border is only saved for the backward pass.
    taken.sort(key=lambda tensor: graph.tree.places[tensor.node] < group.lineage[0].start)
    given.sort(key=lambda tensor: not _stays_in_phase(cursor, tensor, group))
    suspects = graph.suspects(group)
    first = min(suspects, key=lambda node: node.ref, default=None)
    return {
        "name": group.key,
        "title": group.title if group.kind == "scope" else graph.tree.label(group),
        "kind": group.kind,
        "phase": group.phase,
        "scope": group.scope,
        "nodes": group.stop - group.start,
        "nonfinite": len(suspects),
        "first_nonfinite": first and first.name,
        "inputs": _rows(marks, [("", tensor) for tensor in taken]),
        "outputs": _rows(marks, [("", tensor) for tensor in given]),
    }


def brief(cursor: Cursor, node: Node) -> dict[str, Any]:
    frame, excerpts = node.location, cursor.excerpts
    source = frame and {
        "file": frame.file,
        "line": frame.line,
        "place": f"{excerpts.path(frame.file)}:{frame.line}",
        "code": excerpts.code(frame),
    }
    return {"name": node.name, "op": node.op, "phase": node.phase, "source": source}


def _stays_in_phase(cursor: Cursor, tensor: Tensor, group: Group) -> bool:
    """Whether a node of the same phase, outside the group, takes it."""
    places, phase = folded(cursor.index).tree.places, group.lineage[0]
    takers = (places[node] for node in cursor.index.consumers(tensor))
    return any(phase.start <= at < group.start or group.stop <= at < phase.stop for at in takers)


def _rows(marks: Marks, tensors: Sequence[tuple[str, Tensor]]) -> dict[str, Any]:
    """Of too many, the non-finite ones come first."""
    if len(tensors) > _MOST_ROWS:
        tensors = sorted(tensors, key=lambda row: not row[1].is_suspect)
    rows = [marks.tensor_data(tensor) | {"role": role} for role, tensor in tensors[:_MOST_ROWS]]
    return {"total": len(tensors), "rows": rows}


def _hop(path: list[Node], node: Node) -> dict[str, Any] | None:
    if node not in path:
        return None
    at = path.index(node)
    return {
        "number": at + 1,
        "total": len(path),
        "previous": path[at - 1].name if at else None,
        "next": path[at + 1].name if at + 1 < len(path) else None,
    }
