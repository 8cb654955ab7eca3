"""What stands out in a step's graph: the path to the harm, and the hits of watchpoints."""

from __future__ import annotations

from typing import Any

from tdbg.commands import cells
from tdbg.commands.cursor import Cursor
from tdbg.commands.watching import data
from tdbg.commands.watching.desk import desk_of, narrowed
from tdbg.model.graph import Node, Tensor
from tdbg.model.hits import Reading
from tdbg.ui.web.fault import Fault, fault_in_step
from tdbg.watching import telling


class Marks:
    """`path` is the part of the harm's path that lies in the step."""

    def __init__(self, cursor: Cursor) -> None:
        index, verdict = cursor.index, cursor.verdict
        hops = [hop for hop in verdict.path if hop.step == index.number] if verdict else []
        self.path = [tensor for hop in hops if (tensor := index.find(hop.tensor))]
        self.path_nodes = list(dict.fromkeys(tensor.node for tensor in self.path))
        self.fault = fault_in_step(cursor)
        self.hits = _hits(cursor)

    def fault_at(self, node: Node) -> Fault | None:
        return self.fault if self.fault and self.fault.node is node else None

    def tensor_data(self, tensor: Tensor) -> dict[str, Any]:
        return {
            "name": tensor.name,
            "node": tensor.node.name,
            "slot": tensor.slot,
            "dtype": tensor.layout.dtype,
            "shape": list(tensor.layout.shape),
            "shape_text": cells.shape(tensor.layout),
            "content": cells.content(tensor).text,
            "nonfinite": nonfinite_kind([tensor]),
            "deliberate": tensor.is_nonfinite and tensor.deliberate,
            "hits": self.hits.get(tensor, []),
        }


def nonfinite_kind(tensors: list[Tensor]) -> str:
    """Such as "NaN", which goes before "Inf". It is empty if all are finite or masks."""
    kinds = {cells.bad_kind(tensor) for tensor in tensors if tensor.is_suspect}
    return "NaN" if "NaN" in kinds else max(kinds, default="")


def _hits(cursor: Cursor) -> dict[Tensor, list[dict[str, Any]]]:
    index = cursor.index
    tallies = [narrowed(each, None, index.number) for each in desk_of(cursor).tallies(cursor)]
    listed = data.of_tallies(tallies)
    watchpoints = {each["number"]: each for each in listed["watchpoints"]}
    found: dict[Tensor, list[dict[str, Any]]] = {}
    for hit in listed["hits"]:
        if (tensor := index.find(hit["tensor"])) is None:
            continue
        watchpoint = watchpoints[number := hit["watchpoint"]]
        # Only a tensor's first hit and its last keep what was measured.
        kept = {hit["last_step"]: hit["last_readings"], hit["step"]: hit["readings"]}
        readings = [_reading(each) for each in kept.get(index.number, ()) if each["is_met"]]
        badge = watchpoint["badge"] or f"W{number}"
        found.setdefault(tensor, []).append(
            {"watchpoint": number, "badge": badge, "text": watchpoint["text"], "readings": readings}
        )
    return found


def _reading(fields: dict[str, Any]) -> str:
    return telling.reading(Reading(**fields))
