"""GraphDef. A tensor stays in its bytes, for `tensors` to read when it is wanted."""

from __future__ import annotations

from dataclasses import dataclass

from tdbg.tfdbg.tensors import Shape
from tdbg.tfdbg.wire import BOOL, BYTES, FLOAT, INT, STRING, Bytes, field, optional, repeated

# How the names of the nodes begin that tfdbg puts into a graph.
COPY_NODE, DEBUG_NODE = "__copy_", "__dbg_"


@dataclass(slots=True)
class Function:
    name: str = field(1, STRING)


@dataclass(slots=True)
class ListValue:
    s: list[Bytes] = repeated(2, BYTES)
    i: list[int] = repeated(3, INT)
    f: list[float] = repeated(4, FLOAT)
    b: list[bool] = repeated(5, BOOL)
    type: list[int] = repeated(6, INT)
    shape: list[Shape] = repeated(7, Shape)
    func: list[Function] = repeated(9, Function)


@dataclass(slots=True)
class AttrValue:
    """One of these is set."""

    list: ListValue | None = optional(1, ListValue)
    s: Bytes | None = optional(2, BYTES)
    i: int | None = optional(3, INT)
    f: float | None = optional(4, FLOAT)
    b: bool | None = optional(5, BOOL)
    type: int | None = optional(6, INT)
    shape: Shape | None = optional(7, Shape)
    tensor: Bytes | None = optional(8, BYTES)
    func: Function | None = optional(10, Function)


@dataclass(slots=True)
class Attr:
    key: str = field(1, STRING)
    value: AttrValue | None = optional(2, AttrValue)


@dataclass(slots=True)
class NodeDef:
    name: str = field(1, STRING)
    op: str = field(2, STRING)
    input: list[str] = repeated(3, STRING)  # `node`, `node:slot`, or `^node` for a control edge
    device: str = field(4, STRING)
    attr: list[Attr] = repeated(5, Attr)


@dataclass(slots=True)
class GraphDef:
    node: list[NodeDef] = repeated(1, NodeDef)
