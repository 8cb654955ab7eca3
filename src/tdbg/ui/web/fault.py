"""The op that the pages open at, and mark: the origin of the harm, or the one that raised."""

from __future__ import annotations

from typing import Literal, NamedTuple

from tdbg.commands.cursor import Cursor
from tdbg.model.graph import Node


class Fault(NamedTuple):
    node: Node
    label: Literal["origin", "raised"]
    cause: str


def fault_in_step(cursor: Cursor) -> Fault | None:
    index, verdict, failure = cursor.index, cursor.verdict, cursor.part.status.failure
    if verdict is not None and verdict.recorded_step == index.number:
        origin = index.nodes_by_name.get(verdict.origin.node)
        return None if origin is None else Fault(origin, "origin", verdict.origin.cause)
    node = cursor.part.node(failure.node) if failure and failure.node else None
    if failure is None or node is None or node.block.step != index.number:
        return None
    own = next((each for each in reversed(index.nodes) if each.ref == node.ref), None)
    return None if own is None else Fault(own, "raised", f"{failure.type}: {failure.message}")
