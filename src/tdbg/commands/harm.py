"""The parts of a report that explain a harm."""

from __future__ import annotations

from collections.abc import Iterator

from tdbg.analysis.verdict import Hop, OperandFacts, Verdict
from tdbg.commands.source import Excerpts
from tdbg.commands.views import Headline, Paragraph, Section, Table, ViewPart

_PHASES = {
    "input": "in the input",
    "forward": "in the forward pass",
    "backward": "in the backward pass",
    "optimizer": "in the update",
}
_FIRST_HOPS, _LAST_HOPS = 4, 2


def harm_parts(
    verdict: Verdict, excerpts: Excerpts, *, full: bool, has_ranks: bool
) -> Iterator[ViewPart]:
    origin = verdict.origin
    rank = f" on rank {origin.rank}" if has_ranks else ""
    yield Headline(
        f"{verdict.value} born {_PHASES[origin.phase]} of step {origin.step}{rank}", "bad"
    )
    if verdict.frame is not None:
        yield excerpts.of(verdict.frame, origin.node, "bad", context=2)
    why = " ".join(filter(None, [origin.cause, verdict.precision, *verdict.notes]))
    yield Section("Why", [Paragraph(why)])
    samples = [Paragraph(f"That is in {verdict.samples}.")] if verdict.samples else []
    yield Section("Where", [Paragraph(f"{verdict.elements}."), *samples])
    if verdict.operands:
        yield Section("Operands", [_operands(verdict.operands)])
    if (growth := verdict.growth) is not None:
        rows = [
            ["step", *map(str, growth.steps)],
            *([name, *row] for name, row in growth.table.items()),
        ]
        yield Section(
            "History", [Paragraph(growth.text), *([Table(rows, True)] if growth.table else [])]
        )
    for place in verdict.places:
        yield Section(
            "Before"
            if "forward" not in place.heading and "library" not in place.heading
            else "Also",
            [Paragraph(f"{place.heading}:"), excerpts.of(place.frame, place.label, "warn")],
        )
    if len(verdict.path) > 1:
        yield Section("Path", [_path(verdict.path, excerpts, full)])
    yield Section("Harm", [Paragraph(verdict.harm)])
    yield Section("Fix", [Paragraph(advice) for advice in verdict.advice])
    if full and verdict.stack:
        yield Section(
            "Stack", [excerpts.of(frame, "", "plain") for frame in reversed(verdict.stack)]
        )


def _operands(operands: list[OperandFacts]) -> Table:
    rows = [
        [
            o.name,
            o.tensor,
            o.layout,
            o.value and f"{o.value} there" if o.tensor else o.value,
            o.range,
        ]
        for o in operands
    ]
    return Table(rows if len(rows) <= 8 else [*rows[:7], [f"and {len(rows) - 7} more"]])


def _path(path: list[Hop], excerpts: Excerpts, full: bool) -> Table:
    hops = path if full else [hop for hop in path if not hop.is_view or hop in (path[0], path[-1])]
    spans_steps = path[0].step != path[-1].step
    rows = [
        [
            hop.tensor,
            hop.content,
            excerpts.place(hop.frame).rpartition("/")[2],
            f"step {hop.step}" if spans_steps else "",
        ]
        for hop in hops
    ]
    if not full and len(rows) > _FIRST_HOPS + _LAST_HOPS + 1:
        rows[_FIRST_HOPS:-_LAST_HOPS] = [[f"... {len(rows) - _FIRST_HOPS - _LAST_HOPS} more"]]
    return Table(rows)
