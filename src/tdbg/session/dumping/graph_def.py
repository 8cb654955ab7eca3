"""A step's ops as a GraphDef. What TensorFlow has no field for is in attributes."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from tdbg.model.graph import Node, Step, Tensor
from tdbg.recording import repeats, segment
from tdbg.sinks.debug import packing
from tdbg.sinks.debug.parcels import Graph
from tdbg.tfdbg import wire
from tdbg.tfdbg.debug_ops import DebugOp
from tdbg.tfdbg.graphs import DEBUG_NODE, Attr, AttrValue, GraphDef, ListValue, NodeDef

_NODE = 1  # the field of a GraphDef
_LARGEST_FLOAT = 3.4e38
_NO_ARGUMENTS = (b"[null]", b"[{}]")


class Watched(NamedTuple):
    node: str
    slot: int
    tensor: str  # It is `node:slot`, unless `node` is an own name.
    op: DebugOp


class GraphWriter:
    """Only the nodes whose arguments have changed are encoded again, as an optimizer's do."""

    def __init__(
        self, step: Step, device: str, watched: Collection[Watched], traceback: bytes
    ) -> None:
        nodes = list(step.nodes())
        added = [*_own_names(watched, device), *_debug_nodes(watched, device)]
        self._starts = [_start(node, device) for node in nodes]
        self._arguments: list[Any] = [None] * len(nodes)
        names = [node.name for node in nodes] + [node.name for node in added]
        encoded = [b""] * len(nodes) + [wire.encode(GraphDef([node])) for node in added]
        self._graph = Graph(names, encoded, traceback)

    def graph(self, arguments: list[Any]) -> Graph:
        """The same object as the last time, if it is equal."""
        nodes = list(self._graph.nodes)
        for at in repeats.differences(self._arguments, arguments):
            text = segment.dump_json(arguments[at])
            node = self._starts[at] + _attr("_arguments", b"" if text in _NO_ARGUMENTS else text)
            nodes[at] = packing.field(_NODE, node)
        self._arguments = arguments
        if nodes != self._graph.nodes:
            self._graph = self._graph._replace(nodes=nodes)
        return self._graph


def _start(node: Node, device: str) -> bytes:
    site = node.site
    attributes = {
        "_kind": int(site.kind),
        "_traits": int(site.traits),
        "_meaning": "" if site.meaning == site.op else site.meaning,
        "_forward": node.forward.name if node.forward else "",
        "_parameters": site.parameters,
        "_deliberate": tuple(tensor.slot for tensor in node.outputs if tensor.deliberate),
    }
    start = wire.encode(NodeDef(node.name, node.op, [*map(_input, node.inputs)], device))
    others = (_attr(key, value) for key, value in attributes.items() if value)
    return b"".join([start, _attr("_stage", int(node.stage)), *others])


def _input(tensor: Tensor) -> str:
    name = tensor.node.name
    return f"{name}:{tensor.slot}" if tensor.slot or ":" in name else name


@functools.lru_cache(maxsize=4096)
def _attr(key: str, value: int | str | bytes | tuple[Any, ...]) -> bytes:
    """As a field of a NodeDef."""
    if isinstance(value, int):
        content = AttrValue(i=value)
    elif not value:
        return b""
    elif isinstance(value, str | bytes):
        content = AttrValue(s=value.encode(errors="replace") if isinstance(value, str) else value)
    elif isinstance(value[0], int):
        content = AttrValue(ListValue(i=list(value)))
    else:
        content = AttrValue(ListValue(s=[text.encode(errors="replace") for text in value]))
    return wire.encode(NodeDef(attr=[Attr(key, content)]))


def _own_names(watched: Iterable[Watched], device: str) -> list[NodeDef]:
    """TensorFlow's reader takes only dumps of the graph's nodes."""
    named = {node: tensor for node, slot, tensor, _ in watched if tensor != f"{node}:{slot}"}
    return [NodeDef(name, "Identity", [tensor], device) for name, tensor in named.items()]


def _debug_nodes(watched: Iterable[Watched], device: str) -> list[NodeDef]:
    """They tell a server which watches it can turn on, and a reader which Inf is only a bound."""
    nodes, counts = [], Counter[str]()
    for node, slot, tensor, op in dict.fromkeys(watched):
        # TensorFlow's server would refuse the graph for a gate with a further colon.
        is_gate = op.gated_grpc and ":" not in node
        if is_gate or op.has_bounds:
            key = f"{node}:{slot}"
            values = {
                "gated_grpc": AttrValue(b=is_gate),
                "tensor_name": AttrValue(s=key.encode(errors="replace")),
            }
            if op.has_bounds:
                values["lower_bound"] = AttrValue(f=_as_float32(op.lower_bound))
                values["upper_bound"] = AttrValue(f=_as_float32(op.upper_bound))
            name = f"{DEBUG_NODE}{key}_{counts[key]}_{op.name}"
            attributes = [Attr(key, value) for key, value in values.items()]
            nodes.append(NodeDef(name, op.name, [tensor], device, attributes))
            counts[key] += 1
    return nodes


def _as_float32(bound: float) -> float:
    """A finite one stays finite."""
    return bound if math.isinf(bound) else min(max(bound, -_LARGEST_FLOAT), _LARGEST_FLOAT)
