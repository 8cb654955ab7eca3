"""The parts of a report that explain a harm."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

from tdbg.analysis import wording
from tdbg.analysis.verdict import Growth, Hop, Place, Verdict
from tdbg.commands.links import Links
from tdbg.commands.source import Excerpts
from tdbg.commands.views import Headline, Paragraph, Section, Table, Text, ViewPart

_PHASES = {
    "input": "in the input",
    "forward": "in the forward pass",
    "backward": "in the backward pass",
    "optimizer": "in the update",
}
_TITLES = {"forward": "Forward", "library": "Inside", "source": "Source", "hint": "Hint"}
_FIRST_HOPS, _LAST_HOPS = 3, 2
_MOST_OPERANDS = 8


def harm_parts(
    verdict: Verdict, excerpts: Excerpts, *, full: bool, has_ranks: bool
) -> Iterator[ViewPart]:
    origin, frame = verdict.origin, verdict.frame
    when = f"{_PHASES[origin.phase]} of step {origin.step}"
    where = f" on rank {origin.rank}" * (has_ranks or bool(verdict.ranks))
    yield Headline(
        f"{verdict.value} {'arrived' if verdict.arrival else 'born'} {when}{where}", "bad"
    )
    beside = [
        p for p in verdict.places if p.role == "source" and frame and p.frame[:2] == frame[:2]
    ]
    if frame is not None:
        marks = [(place.frame, place.label) for place in beside if place.frame != frame]
        yield excerpts.with_marks(excerpts.of(frame, origin.node, "bad", context=2), marks)
    else:
        yield Section("Op", [Paragraph(f"{origin.node} ({origin.op})")])
    yield Section("Why", [Paragraph(" ".join([origin.cause, *verdict.remarks]))])
    if verdict.where:
        yield Section("Where", [Paragraph(verdict.where)])
    if verdict.operands:
        yield Section("Operands", [_operands(verdict, full)])
    if verdict.growth is not None:
        yield Section("History", list(_history(verdict.growth)))
    elsewhere = [place for place in verdict.places if place not in beside]
    for role, places in itertools.groupby(elsewhere, key=lambda place: place.role):
        yield Section(_TITLES[role], list(place_parts(list(places), excerpts)))
    if len(verdict.path) > 1:
        yield Section("Path", [_path(verdict, full)])
    if verdict.ranks:
        yield Section("Ranks", [Paragraph(text) for text in verdict.ranks])
    if verdict.harm:
        yield Section("Harm", [Paragraph(verdict.harm)])
    yield Section("Fix", [Paragraph(advice) for advice in verdict.advice])
    if verdict.notes:
        yield Section("Note", [Paragraph(note) for note in verdict.notes])
    if full and verdict.stack:
        yield Section("Stack", [*excerpts.stack(verdict.stack)])


def crossings_data(verdict: Verdict | None) -> dict[str, Any]:
    """Only the verdict on a job has any."""
    if verdict is None or not verdict.ranks:
        return {}
    rows = []
    for each in verdict.crossings:
        file, line = each.call.frame[:2] if each.call.frame else (None, None)
        call = {"collective": each.call.kind, "step": each.call.step, "file": file, "line": line}
        rows.append({"rank": each.rank, **call})
    return {"crossings": rows}


def _operands(verdict: Verdict, full: bool) -> Table:
    rows = [[o.name, o.tensor, o.layout, o.value, o.range] for o in verdict.operands]
    if not full and len(rows) > _MOST_OPERANDS:
        rows[_MOST_OPERANDS - 1 :] = [[f"... {len(rows) - _MOST_OPERANDS + 1} more"]]
    is_indexed = verdict.element and any(o.value and o.range for o in verdict.operands)
    value = f"for {verdict.element}" if is_indexed else "value"
    return Table([["", "tensor", "type", value, "range"], *rows], has_header=True)


def _history(growth: Growth) -> Iterator[ViewPart]:
    yield Paragraph(growth.text)
    if growth.table:
        rows = [[name, *row] for name, row in growth.table.items()]
        yield Table([["size at step", *map(str, growth.steps)], *rows], has_header=True)


def place_parts(places: list[Place], excerpts: Excerpts) -> Iterator[ViewPart]:
    """Places on one line share an excerpt, under the heading of the last."""
    for _, group in itertools.groupby(places, key=lambda place: place.frame[:2]):
        *others, last = group
        marks = [(other.frame, other.label) for other in others if other.frame != last.frame]
        yield Paragraph(f"{last.heading}:")
        yield excerpts.with_marks(excerpts.of(last.frame, last.label, "warn"), marks)


def _path(verdict: Verdict, full: bool) -> Table:
    path, ends = verdict.path, (0, len(verdict.path) - 1)
    hops = [hop for at, hop in enumerate(path) if full or not hop.is_view or at in ends]
    shown = {*range(_FIRST_HOPS), *range(len(hops) - _LAST_HOPS, len(hops))}
    shown |= {at - back for at, hop in enumerate(hops) if hop.turns_to_nan for back in (0, 1)}
    has_steps, rows = path[0].step != path[-1].step, list[list[Text]]()
    for is_shown, group in itertools.groupby(enumerate(hops), lambda item: item[0] in shown):
        run = [row for _, hop in group for row in _hop(hop, has_steps, verdict.recorded_step)]
        rows += run if full or is_shown or len(run) < 3 else [[f"... {len(run)} more"]]
    return Table(rows)


def _hop(hop: Hop, has_steps: bool, shown_step: int) -> Iterator[list[Text]]:
    links, frame = Links(None if hop.step == shown_step else hop.step), hop.frame
    step = f"step {hop.step}" if has_steps else ""
    place = links.line(wording.place(frame), frame.file, frame.line) if frame else ""
    yield [step, links.tensor(hop.tensor), hop.content, place]
    if hop.turns_to_nan:
        yield ["  (here the Inf becomes NaN)"]
