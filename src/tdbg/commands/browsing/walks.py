"""`li` and `lo`: what a node depends on, and what depends on it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tdbg.commands import cells, groups
from tdbg.commands.arguments import NODE, PLACE, positive
from tdbg.commands.browsing.outline import Outline
from tdbg.commands.command import Argument, command
from tdbg.commands.cursor import Cursor
from tdbg.commands.views import Column, Lazy, Paragraph, Phrase, Text, View, ViewPart
from tdbg.model.graph import Node, Tensor

Edge = Tensor | Node


def _arguments(control: str) -> list[Argument]:
    return [
        Argument("-r", "--recursive", help="go on, to the depth of graph_recursion_depth"),
        Argument("-d", "--depth", value="N", parse=positive, help="go on, to this depth"),
        Argument("-t", "--op_type", help="add each one's op"),
        Argument("-c", "--control", help=control),
        *PLACE,
        NODE,
    ]


@command(
    "li",
    "list_inputs",
    group=groups.GRAPH,
    arguments=_arguments(
        "add control inputs: those in a dump's graph, and a backward node's forward node"
    ),
    examples=[("li -r -t -d 3 standardize/div_1", "three levels of what it was computed from")],
)
def list_inputs(
    cursor: Cursor, recursive: bool, depth: int | None, op_type: bool, control: bool, name: str
) -> View:
    """List a node's inputs, or the tree of all that it depends on.

    A node that is reached on several ways is opened once, on the shortest.
    """

    def inputs(node: Node) -> Sequence[Edge]:
        if not control:
            return node.inputs
        return [*node.inputs, *cursor.index.controls(node), *filter(None, [node.forward])]

    walk = _Walk(cursor, cursor.node(name), inputs, _limit(cursor, recursive, depth))
    return walk.view("li", "inputs", has_ops=op_type, has_control=control)


@command(
    "lo",
    "list_outputs",
    group=groups.GRAPH,
    arguments=_arguments("add control recipients: those in a dump's graph, and its backward nodes"),
    examples=[("lo -r standardize/div_1", "all that its result went into")],
)
def list_outputs(
    cursor: Cursor, recursive: bool, depth: int | None, op_type: bool, control: bool, name: str
) -> View:
    """List the nodes that take a node's outputs, or the tree of all that depends on it."""
    index, root = cursor.index, cursor.node(name)
    only = None if name == root.name else cursor.tensor(name)

    def recipients(node: Node) -> Sequence[Edge]:
        takers = index.consumers(only) if only and node is root else index.recipients(node)
        if not control:
            return takers
        return [*dict.fromkeys([*takers, *index.controlled(node), *index.gradients(node)])]

    walk = _Walk(cursor, root, recipients, _limit(cursor, recursive, depth))
    return walk.view("lo", "recipients", has_ops=op_type, has_control=control)


def _limit(cursor: Cursor, recursive: bool, depth: int | None) -> int:
    return depth or (cursor.settings.graph_recursion_depth if recursive else 1)


def _node_of(edge: Edge) -> Node:
    return edge.node if isinstance(edge, Tensor) else edge


class _Walk:
    def __init__(
        self, cursor: Cursor, root: Node, edges: Callable[[Node], Sequence[Edge]], deepest: int
    ) -> None:
        self._links, self._root, self._edges, self._deepest = cursor.links, root, edges, deepest
        self._outline: Outline[Edge] = Outline(root, edges, _node_of, deepest)

    def view(self, name: str, noun: str, *, has_ops: bool, has_control: bool) -> View:
        links, root, rows = self._links, self._root, range(len(self._outline))
        flags = [*["-t"] * has_ops, *["-c"] * has_control]

        def row(at: int) -> list[Text]:
            node = _node_of(self._outline.items[at])
            go_on = links.command(name, "-r", *flags, target=node.name)
            return self._row(at, go_on, has_ops)

        limit = f", to depth {self._deepest:,}" if self._deepest > 1 else ""
        title = cells.heading(f"{noun.capitalize()} of ", cells.node_link(links, root), limit)
        body = cells.listing(self._columns(has_ops), Lazy(rows, row))
        parts: list[ViewPart] = [title, body if rows else Paragraph("It has none in this step.")]
        data = {"name": root.name, "step": root.block.step, noun: Lazy(rows, self._data)}
        return View(data, parts, links.menu(root))

    def _columns(self, has_ops: bool) -> list[Column]:
        width = self._outline.width([cells.width(edge.name) for edge in self._outline.items])
        return [
            Column("depth", 0, is_number=True, rank=0 if self._deepest > 1 else 9),
            Column("name", width, narrowest=48),
            *[Column("op", 0)] * has_ops,
            Column("type", 0, rank=2),
            Column("line", 0, rank=3),
            Column("values", 0, rank=1),
        ]

    def _row(self, at: int, go_on: str, has_ops: bool) -> list[Text]:
        outline, links = self._outline, self._links
        edge = outline.items[at]
        node = _node_of(edge)
        tensor = edge if isinstance(edge, Tensor) else next(iter(node.outputs), None)
        link = (
            cells.tensor_link(links, edge)
            if isinstance(edge, Tensor)
            else cells.node_link(links, node)
        )
        name: list[str | Phrase] = [outline.guides(at), link]
        if self._is_control(at):
            name.append(Phrase(" (control)", "faint"))
        if self._deepest > 1 and not outline.is_open(at) and self._edges(node):
            name.append(
                Phrase(
                    " ..." if outline.is_cut(node, self._deepest) else " (repeated)", "faint", go_on
                )
            )
        return [
            Phrase(str(outline.depths[at]), "faint"),
            name,
            *[links.node(node.name)._replace(text=node.op)] * has_ops,
            str(tensor.layout) if tensor else "",
            cells.place_link(links, node),
            cells.content(tensor) if tensor else "",
        ]

    def _is_control(self, at: int) -> bool:
        """Whether no data flows between the row and its parent."""
        edge, parent = self._outline.items[at], self._outline.parents[at]
        if isinstance(edge, Tensor):
            return False
        above = self._root if parent < 0 else _node_of(self._outline.items[parent])
        return not any(tensor.node is above for tensor in edge.inputs)

    def _data(self, at: int) -> dict[str, Any]:
        edge, parent = self._outline.items[at], self._outline.parents[at]
        return {
            "name": edge.name,
            "node": _node_of(edge).name,
            "op": _node_of(edge).op,
            "depth": self._outline.depths[at],
            "parent": (self._root if parent < 0 else _node_of(self._outline.items[parent])).name,
            "control": self._is_control(at),
        }
