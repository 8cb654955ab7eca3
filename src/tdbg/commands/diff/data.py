"""A comparison as JSON."""

from __future__ import annotations

from typing import Any

from tdbg.analysis.diff.parting import Parting
from tdbg.analysis.diff.precision import Errors, OpError
from tdbg.analysis.diff.runs import Comparison, RankPair
from tdbg.commands.views import Lazy
from tdbg.model.graph import Node, Tensor

Json = dict[str, Any]


def of_comparison(found: Comparison, errors: Errors | None, notes: list[str]) -> Json:
    pair = found.pair
    return {
        "same": pair.parting is None,
        "first": pair.parting and _first(pair.parting, found.first),
        "certainty": pair.parting.certainty if pair.parting else certainty_of_same(found),
        "steps": {
            "a": pair.a.step_count,
            "b": pair.b.step_count,
            "with_ops": len(pair.with_ops),
            "comparable": comparable_steps(pair),
        },
        "ranks": [
            {"rank": rank, "step": each.parting and each.parting.step}
            for rank, each in found.ranks.items()
        ],
        "errors": errors
        and {
            "step": errors.step,
            "part": found.part_name,
            "by": "replay" if errors.is_replayed else "summaries",
            "ranked": Lazy(errors.ranked(), _op_error),
            "by_depth": Lazy(errors.by_depth(), _op_error),
        },
        "notes": notes,
    }


def comparable_steps(pair: RankPair) -> int:
    return len(pair.traced) + sum(step not in pair.traced for step in pair.with_ops)


def certainty_of_same(found: Comparison) -> str:
    pairs = found.ranks.values()
    if not found.has_every_rank:
        return "unsure"
    if all(p.has_digests and comparable_steps(p) >= p.common_steps for p in pairs):
        return "exact"
    is_whole = all(comparable_steps(p) >= p.common_steps or p.ends_equal() for p in pairs)
    return "likely" if is_whole else "unsure"


def _first(parting: Parting, rank: int) -> Json:
    fork = parting.fork
    weight = next(iter(parting.weights), None)
    unknown = {"node": weight, "op": None, "tensor": weight, "file": None, "line": None}
    if parting.stand_in is not None:
        near = _place(node := parting.stand_in.node, node.outputs[0])
        unknown |= {"node": weight or node.name, "file": near["file"], "line": near["line"]}
    return {
        "step": parting.step,
        "phase": parting.phase,
        **(_place(fork.b, fork.y) if fork else unknown),
        "rank": rank,
        "kind": parting.kind,
        "message": parting.message,
        "a": fork and _place(fork.a, fork.x),
        "since": parting.step if parting.since is None else parting.since,
        "weights": list(parting.weights),
        "run_again_with": parting.hint or None,
    }


def _place(node: Node, tensor: Tensor) -> Json:
    file, line = node.location[:2] if node.location else (None, None)
    return {"node": node.name, "op": node.op, "tensor": tensor.name, "file": file, "line": line}


def _op_error(op: OpError) -> Json:
    figures = {"depth": op.depth, "error": op.error, "added": op.added}
    return _place(op.b, op.b.outputs[0]) | figures
