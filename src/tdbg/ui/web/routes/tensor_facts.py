"""What is known of a tensor without its values: where it was made, its hits and its findings."""

from __future__ import annotations

from typing import Any

from tdbg.commands import cells
from tdbg.commands.cursor import Cursor
from tdbg.commands.links import Links
from tdbg.commands.reporting.findings import finding_data
from tdbg.commands.watching import data
from tdbg.commands.watching.desk import desk_of, narrowed
from tdbg.model.graph import Tensor
from tdbg.model.hits import Tally
from tdbg.model.op import Kind
from tdbg.ui.web.routes import Query, route
from tdbg.ui.web.routes.watchpoints import final_step
from tdbg.watching import telling


@route("tensor/facts")
def facts(cursor: Cursor, query: Query) -> dict[str, Any]:
    tensor = cursor.tensor(query.text("name"))
    node, layout, step = tensor.node, tensor.layout, cursor.index.number
    frame = None if node.kind is Kind.LEAF else node.location
    tallies = desk_of(cursor).tallies(cursor)
    final = final_step(cursor, tallies)
    own = [narrowed(tally, tensor.name, None) for tally in tallies]
    return {
        "name": tensor.name,
        "step": step,
        "dtype": layout.dtype,
        "shape": layout.shape,
        "shape_text": cells.shape(layout),
        "device": layout.device,
        "summary": cells.summary_data(tensor.summary),
        "is_deliberate": tensor.is_nonfinite and tensor.deliberate,
        "node": node.name,
        "op": None if node.kind is Kind.LEAF else node.op,
        "phase": node.phase,
        "place": frame
        and {
            "file": frame.file,
            "line": frame.line,
            "text": f"{cursor.excerpts.path(frame.file)}:{frame.line}",
            "code": cursor.excerpts.code(frame),
        },
        "commands": {
            name: Links(None).command(name, target=tensor.name) for name in ("trend", "why")
        },
        "origin": _origin(cursor, tensor),
        "watches": [_watch(tally, step, final) for tally in own if tally.streaks or tally.gaps],
        "watchpoints": sum(not tally.is_deleted for tally in tallies),
        "may_be_unlisted": [t.number for t in own if t.unlisted and not t.streaks],
        "findings": [
            finding_data(finding)
            for finding in cursor.job.findings
            if any(cursor.find_tensor(n) is tensor for n in (finding.tensor, *finding.tensors))
        ],
    }


def _origin(cursor: Cursor, tensor: Tensor) -> dict[str, Any] | None:
    verdict = cursor.verdict
    if verdict is None or verdict.recorded_step != cursor.index.number:
        return None
    if cursor.find_tensor(verdict.origin.tensor) is not tensor:
        return None
    return {
        "value": verdict.value,
        "cause": verdict.origin.cause,
        "element": verdict.element,
        "advice": verdict.advice,
    }


def _watch(tally: Tally, step: int, final: int | None) -> dict[str, Any]:
    """`tally` has the entries of one tensor."""
    found = data.of_tallies([tally])
    hit, gap = (next(iter(found[key]), None) for key in ("hits", "unchecked"))
    return data.of_watchpoint(tally) | {
        "hit": hit and hit | {"ends_after_last_update": hit["last_step"] == final},
        "hits_now": any(streak.covers(step) for streak in tally.streaks.values()),
        "is_unchecked_now": bool(gap and gap["first_step"] <= step <= gap["last_step"]),
        "gap": gap and gap | {"why": telling.reasons(gap["reasons"])},
    }
