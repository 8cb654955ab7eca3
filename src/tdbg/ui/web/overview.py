"""The data of the overview, for the server and for the report in one file."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from typing import Any

from tdbg.analysis import wording
from tdbg.analysis.figures import layer_map
from tdbg.analysis.figures.course import StepFigures, course
from tdbg.analysis.verdict import Hop
from tdbg.commands.cursor import Cursor
from tdbg.commands.navigating import ranks
from tdbg.commands.reporting import overview, roll_call
from tdbg.commands.reporting.report import verdict_view
from tdbg.commands.views import Section, View, ViewPart
from tdbg.model.graph import Tensor
from tdbg.ui.web.outputs import Json, Output

SUBJECTS = ("gradient", "weight", "output")
RANK_ROWS = 16

_MOST_POINTS = 600
_MOST_ROWS, _MOST_COLUMNS = 160, 160
_MOST_RANK_COLUMNS = 96
_MOST_OUTPUT_STEPS, _MOST_OUTPUT_NODES = 32, 60_000
_FIRST_HOPS, _LAST_HOPS = 30, 10
_FINDINGS = ("Warning", "Effect", "Info")


def data(cursor: Cursor, output_of: Callable[[View], Output]) -> Json:
    job, shown = cursor.job, cursor.any_part
    has_ops = job.part is not None and bool(job.part.kept_steps)
    view = overview.report.handler(cursor, full=False) if has_ops else verdict_view(job, full=False)
    groups: dict[str, list[ViewPart]] = {"verdict": [], "next": [], "watchpoints": []}
    for part in view.parts:
        title = part.title if isinstance(part, Section) else ""
        if title not in ("Path", *_FINDINGS):
            group = "watchpoints" if title.startswith("Watch") else title.lower()
            groups.get(group, groups["verdict"]).append(part)
    findings = overview.findings.handler(cursor).parts if job.findings else []
    groups["findings"] = [part for part in findings if getattr(part, "title", "") in _FINDINGS]
    with cursor.looking_at(None):
        path = [_hop(cursor, hop) for hop in _hops(cursor)]
        of_path = {"rank": cursor.rank, "kept_steps": job.part.kept_steps if job.part else []}
    return {name: output_of(View({}, parts)).json["parts"] for name, parts in groups.items()} | {
        "path": path,
        "of_path": of_path,
        "rank": cursor.rank,
        "course": _course(course(shown)) if shown else [],
        "events": _events(cursor),
        "kept_steps": shown.kept_steps if shown else [],
        "steps": job.steps,
        "command": _as_typed(job.manifest["command"]),
        "created": job.manifest["created"],
    }


def layers(cursor: Cursor, subject: str, statistic: str) -> Json:
    part = cursor.part
    if subject == "output":
        # Only steps with their ops have these, and each has to be read.
        nodes = sum(block.nodes for block in part.packed(part.kept_steps[-1]))
        nodes = nodes or len(cursor.index_of(part.kept_steps[-1]).nodes)  # of dumps
        count = min(max(_MOST_OUTPUT_NODES // max(nodes, 1), 1), _MOST_OUTPUT_STEPS)
        steps = cursor.progress.track("reading steps", part.kept_steps[-count:])
        source = layer_map.of_outputs(map(cursor.index_of, steps))
    else:
        source = layer_map.of_history(part.history, gradients=subject == "gradient")
    found = layer_map.layer_map(*source, statistic, _MOST_ROWS, _MOST_COLUMNS)
    values = [[float(f"{v:.4g}") if v == v else None for v in row] for row in found.values.tolist()]
    return found._asdict() | {"values": values}


def rank_map(cursor: Cursor, figure: str, most_rows: int = RANK_ROWS, **chosen: slice) -> Json:
    limits = {"most_rows": most_rows, "most_columns": _MOST_RANK_COLUMNS}
    found = ranks.drawn(cursor, figure, **limits, **chosen)
    return ranks.map_data(found) | {"extent": roll_call.extent(cursor.job.roster)}


def path_tensors(cursor: Cursor) -> list[Tensor]:
    found = (_tensor(cursor, hop) for hop in _hops(cursor) if isinstance(hop, Hop))
    return [tensor for tensor in found if tensor is not None]


def _as_typed(command: list[str]) -> list[str]:
    """Without Python, and without the folders of a launcher or a script."""
    words = [
        os.path.basename(word) if os.path.isabs(word) and (not at or word.endswith(".py")) else word
        for at, word in enumerate(command)
    ]
    return words[1:] if words and words[0].startswith("python") else words


def _hops(cursor: Cursor) -> Sequence[Hop | int]:
    """A number stands for so many that are left out."""
    path = cursor.job.verdict.path if cursor.job.verdict else []
    hops = [hop for at, hop in enumerate(path) if not hop.is_view or at in (0, len(path) - 1)]
    if len(hops) <= _FIRST_HOPS + _LAST_HOPS + 1:
        return hops
    return [*hops[:_FIRST_HOPS], len(hops) - _FIRST_HOPS - _LAST_HOPS, *hops[-_LAST_HOPS:]]


def _tensor(cursor: Cursor, hop: Hop) -> Tensor | None:
    is_kept = cursor.job.part is not None and hop.step in cursor.job.part.kept_steps
    return cursor.index_of(hop.step).find(hop.tensor) if is_kept else None


def _hop(cursor: Cursor, hop: Hop | int) -> Json:
    if isinstance(hop, int):
        return {"left_out": hop}
    known = (tensor.summary or tensor.health) if (tensor := _tensor(cursor, hop)) else None
    return {
        "tensor": hop.tensor,
        "step": hop.step,
        "content": hop.content,
        "share": known.nonfinite / known.count
        if known and known.nonfinite and known.count
        else None,
        "turns_to_nan": hop.turns_to_nan,
        "place": hop.frame and wording.place(hop.frame),
        "file": hop.frame and hop.frame.file,
        "line": hop.frame and hop.frame.line,
    }


def _course(figures: list[StepFigures]) -> list[dict[str, Any]]:
    """Of a long run, the steps with the extremes of each stretch, so that no spike is lost."""
    size = -(-len(figures) * 4 // _MOST_POINTS) if len(figures) > _MOST_POINTS else 1
    chosen = {each.step: each for each in figures[:1] + figures[-1:]}
    for start in range(0, len(figures), size):
        stretch = figures[start : start + size]
        for field in ("loss", "gradient_norm"):
            ranked = sorted(stretch, key=lambda each: _rank(getattr(each, field)))
            chosen |= {each.step: each for each in (ranked[0], ranked[-1])}
    return [
        {"step": step, "loss": each.loss, "gradient_norm": each.gradient_norm}
        for step, each in sorted(chosen.items())
    ]


def _rank(value: float | None) -> float:
    return 0.0 if value is None else value if math.isfinite(value) else math.inf


def _events(cursor: Cursor) -> list[Json]:
    job = cursor.job
    warnings = (f for f in job.findings if f.severity == "warning" and not f.caused_by)
    events = [{"step": each.step, "label": each.kind, "tone": "warn"} for each in warnings]
    if cursor.verdict is not None:
        events.append({"step": cursor.verdict.origin.step, "label": "origin", "tone": "bad"})
    return events
