"""One graph for all the runs in a folder.

TensorFlow's reader takes a single graph of each device, and refuses the folder if that lacks a
dumped node, or if a node was first dumped before one of its inputs was. Steps differ, so no step's
own graph would do.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

from tdbg.sinks.debug.parcels import Graph
from tdbg.tfdbg import wire
from tdbg.tfdbg.graphs import DEBUG_NODE, GraphDef, NodeDef
from tdbg.tfdbg.partitions import edge


class UnionGraph:
    """A node is as in the first run that had it."""

    def __init__(self, rename: Callable[[str], str]) -> None:
        self.has_changed = False
        self._rename = rename
        self._names: object = None
        self._nodes: dict[str, NodeDef] = {}
        self._encoded: dict[str, bytes] = {}
        self._readers: dict[tuple[str, int], list[str]] = {}
        self._dumped_nodes: set[str] = set()
        self._dumped: set[tuple[str, int]] = set()

    def add(self, graph: Graph) -> None:
        if graph.names is self._names:
            return
        self._names = graph.names
        for name, data in zip(graph.names, graph.nodes, strict=True):
            if name not in self._nodes and not name.startswith(DEBUG_NODE):
                (self._nodes[name],) = wire.decode(GraphDef, data).node
                for tensor in map(edge, self._nodes[name].input):
                    self._readers.setdefault(tensor, []).append(name)
                self._encode(name, data)

    def note_dump(self, node: str, slot: int) -> None:
        """An input that comes too late becomes a control input, which is not checked."""
        if (node, slot) in self._dumped:
            return
        self._dumped.add((node, slot))
        self._dumped_nodes.add(node)
        for name in self._dumped_nodes.intersection(self._readers.pop((node, slot), ())):
            reader = self._nodes[name]
            others = [x for x in reader.input if x[0] == "^" or edge(x) != (node, slot)]
            reader.input = [*others, f"^{node}"]
            self._encode(name)

    def encoded(self) -> bytes:
        return b"".join(self._encoded.values())

    def _encode(self, name: str, known: bytes = b"") -> None:
        node = self._nodes[name]
        inputs = [*map(self._renamed_input, node.input)]
        renamed = dataclasses.replace(node, name=self._rename(name), input=inputs)
        self._encoded[name] = (
            known if known and renamed == node else wire.encode(GraphDef([renamed]))
        )
        self.has_changed = True

    def _renamed_input(self, text: str) -> str:
        if text.startswith("^"):
            return f"^{self._rename(text[1:])}"
        node = edge(text).node
        return self._rename(node) + text[len(node) :]
