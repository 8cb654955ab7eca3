"""The ops as readable code."""

from __future__ import annotations

from typing import Any

from tdbg.analysis import wording
from tdbg.commands import cells
from tdbg.commands.browsing import ir
from tdbg.commands.cursor import Cursor
from tdbg.model.graph import Node
from tdbg.model.op import PHASES
from tdbg.ui.web import outputs
from tdbg.ui.web.catalog import catalog_of
from tdbg.ui.web.fault import Fault, fault_in_step
from tdbg.ui.web.routes import Query, route
from tdbg.ui.web.windows import remembered, window


@route("ops")
def ops(cursor: Cursor, query: Query) -> dict[str, Any]:
    """`chosen` is `node`, or else the one at fault, and `revealed` is its row."""
    links, index, fault = cursor.links, cursor.index, fault_in_step(cursor)
    scope, phase = query.text("scope", ""), query.choice("phase", ["", *PHASES])
    word = query.text("search", "").strip().lower()
    choice = scope, phase, word
    nodes = remembered(index, "ops", choice, lambda: _chosen(cursor, *choice))
    name = query.text("node", "")
    wanted = cursor.node(name) if name else fault.node if fault else None

    def row(node: Node) -> dict[str, Any]:
        frame = node.location
        place = frame and {"text": wording.place(frame), "file": frame.file, "line": frame.line}
        return marks(node, fault) | {"code": outputs.text(ir.code(links, node)), "place": place}

    revealed = row_of(wanted, nodes)
    return window(query, nodes, row) | {
        "total": len(index.nodes),
        "revealed": revealed,
        "chosen": None if revealed is None else row(nodes[revealed]),
        "has_marks": bool(fault) or remembered(index, "marks", choice, lambda: _has_marks(nodes)),
    }


def row_of(node: Node | None, nodes: list[Node]) -> int | None:
    return nodes.index(node) if node is not None and node in nodes else None


def marks(node: Node, fault: Fault | None) -> dict[str, Any]:
    label = fault.label if fault and fault.node is node else ""
    nonfinite = [tensor for tensor in node.outputs if tensor.is_nonfinite]
    worst = min(nonfinite, key=lambda tensor: tensor.deliberate, default=None)
    return {
        "node": node.name,
        "bad": cells.bad_in(worst) if worst else "",
        "is_deliberate": worst is not None and worst.deliberate,
        "is_origin": label == "origin",
        "has_raised": label == "raised",
    }


def _chosen(cursor: Cursor, scope: str, phase: str, word: str) -> list[Node]:
    if scope and scope not in cursor.index.scopes and scope in catalog_of(cursor).modules:
        return []  # It only holds weights.
    nodes = ir.chosen_nodes(cursor, scope or None)
    nodes = [node for node in nodes if node.phase == phase] if phase else nodes
    return [node for node in nodes if _mentions(node, word)] if word else nodes


def _has_marks(nodes: list[Node]) -> bool:
    return any(tensor.is_nonfinite for node in nodes for tensor in node.outputs)


def _mentions(node: Node, word: str) -> bool:
    return word in node.name.lower() or any(
        word in tensor.name.lower() for tensor in (*node.inputs, *node.outputs)
    )
