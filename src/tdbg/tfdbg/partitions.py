"""The graph that one device ran, without the nodes that tfdbg put into it."""

from __future__ import annotations

import functools
import math
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from tdbg.model.dumps import NUMERIC_SUMMARY
from tdbg.tfdbg import tensors, wire
from tdbg.tfdbg.graphs import COPY_NODE, DEBUG_NODE, AttrValue, ListValue, NodeDef
from tdbg.tfdbg.spans import Spans
from tdbg.tfdbg.tensors import Shape
from tdbg.tfdbg.wire import Bytes, Malformed

MOST_SLOTS = 10_000
_SLASHES = re.compile("//+")  # A dump's name is a path, which has one for several.
_MOST_SHOWN = 8  # elements of an attribute that is a tensor


class Edge(NamedTuple):
    node: str
    slot: int


@dataclass(slots=True, eq=False)
class Op:
    """`inputs` and `controls` are those that it had before it was watched."""

    name: str
    type: str
    inputs: list[Edge]
    controls: list[str]
    encoded: Bytes = b""

    def attributes(self) -> dict[str, AttrValue]:
        """Those that can be read."""
        try:
            return {a.key: a.value for a in wire.decode(NodeDef, self.encoded).attr if a.value}
        except Malformed:
            return {}


class Partition(NamedTuple):
    ops: list[Op]
    bounded: frozenset[Edge]  # Their DebugNumericSummary counts what is beyond a bound as Inf.


def edge(text: str) -> Edge:
    node, _, slot = text.rpartition(":")
    if node and len(slot) < 10 and slot.isascii() and slot.isdigit():
        return Edge(node, int(slot))
    return Edge(text, 0)


@functools.lru_cache(maxsize=8)
def read(graph: bytes) -> Partition:
    """Of a GraphDef. Raises Malformed."""
    _, nodes = Spans.whole(graph).repeated(1)
    names, types = _names(nodes.field(1)), nodes.field(2).texts()
    owners, listed = nodes.repeated(3)
    taken: dict[int, list[str]] = {}
    for owner, text in zip(owners.tolist(), _names(listed), strict=True):
        taken.setdefault(owner, []).append(text)
    copied = {
        n: taken[at][0] for at, n in enumerate(names) if n.startswith(COPY_NODE) and at in taken
    }
    ops, bounded = [], set()
    for at, (name, (start, stop)) in enumerate(zip(names, nodes.bounds.tolist(), strict=True)):
        is_summary = types[at] == NUMERIC_SUMMARY
        if name.startswith(COPY_NODE) or (name.startswith(DEBUG_NODE) and not is_summary):
            continue
        op = Op(name, types[at], [], [], nodes.data[start:stop])
        for text in taken.get(at, ()):
            if not text.startswith("^"):
                op.inputs.append(edge(copied.get(text, text)))
            elif not text.startswith(DEBUG_NODE, 1):
                op.controls.append(edge(copied.get(text[1:], text[1:])).node)
        if not name.startswith(DEBUG_NODE):
            ops.append(op)
        elif _has_bounds(op):
            bounded.update(op.inputs)
    return Partition(ops, frozenset(bounded))


def plain(value: AttrValue) -> Any:
    """An attribute as an argument of a recorded op."""
    if value.list is not None:
        return _plain_list(value.list)
    if value.tensor is not None:
        return _plain_tensor(value.tensor)
    if value.shape is not None:
        return _plain_shape(value.shape)
    if value.type is not None:
        return f"$dtype:{tensors.dtype_name(value.type)}"
    if value.s is not None or value.func is not None:
        return _plain_text(value.func.name.encode() if value.func else value.s or b"")
    return next((each for each in (value.i, value.f, value.b) if each is not None), None)


def _plain_list(items: ListValue) -> list[Any]:
    return [
        *map(_plain_text, [*items.s, *(function.name.encode() for function in items.func)]),
        *items.i,
        *items.f,
        *items.b,
        *(f"$dtype:{tensors.dtype_name(number)}" for number in items.type),
        *map(_plain_shape, items.shape),
    ]


def _plain_text(data: Bytes) -> str:
    text = str(data, "utf-8", "backslashreplace")
    return f"$str:{text}" if text.startswith("$") else text


def _plain_shape(shape: Shape) -> list[int] | None:
    return None if shape.unknown_rank else [dim.size for dim in shape.dim]


def _plain_tensor(data: Bytes) -> str:
    try:
        dtype, shape, _ = tensors.header(data)
        array = tensors.decode(data).array if math.prod(shape or [1]) <= _MOST_SHOWN else None
    except Malformed:
        return "a damaged tensor"
    values = "" if array is None or not array.size else f" {array.tolist()}"
    return f"{dtype}{list(shape)}{values}"


def _names(spans: Spans) -> list[str]:
    return [_SLASHES.sub("/", text) if "//" in text else text for text in spans.texts()]


def _has_bounds(op: Op) -> bool:
    bounds = (value.f for key, value in op.attributes().items() if key.endswith("_bound"))
    return any(bound is not None and math.isfinite(bound) for bound in bounds)
