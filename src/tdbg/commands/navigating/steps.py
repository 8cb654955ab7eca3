"""`steps`, `goto` and `ri`: where in the run the user is."""

from __future__ import annotations

import math
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tdbg.analysis import wording
from tdbg.analysis.figures.course import StepFigures, course
from tdbg.commands import cells, groups, rank_option
from tdbg.commands.arguments import STEP, integer, step_numbers
from tdbg.commands.command import Argument, command
from tdbg.commands.cursor import Cursor
from tdbg.commands.navigating import step_ends
from tdbg.commands.views import (
    Column,
    Lazy,
    Paragraph,
    Phrase,
    Section,
    Text,
    View,
    ViewPart,
)
from tdbg.errors import UsageError
from tdbg.model.dumped import DumpedStep
from tdbg.model.graph import Tensor
from tdbg.model.op import PHASES
from tdbg.recording.part import Part, describe_steps

_PLACES = ("origin", "first", "last", "prev", "next")
_MOST_TENSORS = 12
_COLUMNS = [
    Column("", 1),
    Column("step", 0, is_number=True),
    Column("loss", 9, is_number=True),
    Column("", 0),
    Column("grad norm", 0, is_number=True, rank=1),
    Column("lr", 0, is_number=True, rank=2),
    Column("kept", len("ops, values")),
    Column("", 0),
]


@command("steps", group=groups.RUN, examples=[("steps", "")])
def steps(cursor: Cursor) -> View:
    """List the steps, with their loss, gradient norm and learning rate, and what is kept of each.

    Of several losses in a step it shows the first, or one that is not finite, with their number
    and sum. The rate is that of the first group of weights, and the norm that of all gradients.
    In a long run, early steps are thinned. Those with the highest and lowest loss stay.
    """
    part, position, events = cursor.part, cursor.position, _events(cursor)
    figures, with_ops = course(part), set(part.kept_steps)
    on_rank = cursor.links.on_rank

    def kept(step: int) -> str:
        has_values = step in part.steps_with_values
        return ("ops, values" if has_values else "ops") if step in with_ops else "summaries"

    def row(each: StepFigures) -> list[Text]:
        step = each.step
        link = f"goto {step}{on_rank}" if step in with_ops else ""
        return [
            Phrase(">", "strong") if step == position else "",
            Phrase(str(step), "strong" if step == position else "", link),
            _figure(each.loss),
            _other_losses(each.losses),
            _figure(each.gradient_norm),
            _figure(each.learning_rate),
            Phrase(kept(step), "" if step in with_ops else "faint"),
            Phrase(", ".join(events.get(step, [])), "bad", "report" if step in events else ""),
        ]

    thinned = f", of which {len(figures):,} are left after thinning" * (
        len(figures) < part.step_count
    )
    focus = next((at for at, each in enumerate(figures) if each.step == position), None)
    title = cells.heading(cells.counted(part.step_count, "step") + _of_rank(cursor) + thinned)
    listed = Lazy(figures, lambda each: each._asdict() | {"kept": kept(each.step).split(", ")})
    menu = [Phrase("plot loss", "", f"trend loss{on_rank}")] * any(f.losses for f in figures)
    body = cells.listing(_COLUMNS, Lazy(figures, row), focus)
    return View(
        {"current": position, "count": part.step_count, "steps": listed}, [title, body], menu
    )


def _destinations(cursor: Cursor, before: Sequence[str], word: str) -> Iterable[str]:
    return [*_PLACES, *step_numbers(cursor, before, word)]


@command(
    "goto",
    "g",
    group=groups.RUN,
    arguments=[
        Argument(
            "where",
            value="STEP",
            complete=_destinations,
            help="a number, from the end if negative; or origin, first, last, prev or next",
        ),
        rank_option.own("go to this rank too"),
    ],
    examples=[("goto 9", ""), ("goto origin", "back to where the recording opened")],
)
def goto(cursor: Cursor, where: str, rank: str | None) -> View:
    """Go to another step. Other commands then look at that one."""
    part = cursor.any_part if where != "origin" else None
    part = part if rank is None else cursor.job.roster.find(rank)
    with cursor.looking_at(part):  # So that a step which is not there moves nothing.
        step = cursor.index_of(_destination(cursor, where)).number
    if part is not cursor.any_part:
        cursor.switch_to(part, step)
    cursor.go_to(step)
    return step_view(cursor)


def step_view(cursor: Cursor) -> View:
    return View(_step_data(cursor), list(_step_parts(cursor)), _neighbours(cursor))


@command("ri", "run_info", group=groups.RUN, arguments=[STEP], examples=[("ri", "")])
def run_info(cursor: Cursor) -> View:
    """Show what was run, and the step's feeds, fetches and tensor filters."""
    job, part, links = cursor.job, cursor.part, cursor.links
    status, manifest = part.status, job.manifest
    facts = {
        "Command": shlex.join(manifest["command"]),
        "Folder": f"{manifest['cwd']} on {status.host}",
        "Started": manifest["created"][:19].replace("T", " "),
        "Versions": ", ".join(f"{name} {version}" for name, version in status.versions.items()),
        "Status": f"{job.status}, after {cells.counted(job.steps, 'step')}",
        "Kept": f"ops of {describe_steps(part.kept_steps)}; "
        f"values of {describe_steps(part.steps_with_values)}",
    }
    if job.dump_version:
        made = {"Dump": f"of tfdbg, version {job.dump_version}", "Host": status.host}
        facts = made | {title: facts[title] for title in ("Versions", "Status", "Kept")}
    if isinstance(step := cursor.index.step, DumpedStep):
        facts = {title: text for title, text in (facts | step.facts).items() if text}
    if cursor.rank is not None:
        count = len(job.roster.by_name)
        facts["Process"] = f"rank {cursor.rank}, pid {status.pid}, one of {count:,} recorded"
    names = list(cursor.registry.filters)
    filters = [Paragraph(Phrase(name, "", links.command("lt", "-f", name))) for name in names]
    run = Section("", [Section(title, [Paragraph(text)]) for title, text in facts.items()])
    data = _step_data(cursor) | _run_data(part) | {"status": job.status, "filters": names}
    data |= {key: manifest[key] for key in ("command", "cwd", "created")}
    data |= {"global_step": step.global_step} if isinstance(step, DumpedStep) else {}
    parts = [run, *_step_parts(cursor), Section("Filters", [*filters])]
    return View(data, parts, _neighbours(cursor))


def _destination(cursor: Cursor, where: str) -> int:
    kept, position = cursor.part.kept_steps, cursor.position
    if where == "origin" and cursor.job.verdict is None:
        raise UsageError("there is no origin: this run did no harm.")
    if where in ("prev", "next"):
        beyond = [n for n in kept if (n > position if where == "next" else n < position)]
        if not beyond:
            end = "last" if where == "next" else "first"
            raise UsageError(f"step {position} is the {end} whose ops are kept.")
        return beyond[0 if where == "next" else -1]
    if where in _PLACES:
        return {"origin": cursor.first_step, "first": kept[0], "last": kept[-1]}[where]
    try:
        return integer(where)
    except UsageError:
        raise UsageError(
            f"goto takes a step's number, or {', '.join(_PLACES)}; not {where!r}."
        ) from None


def _events(cursor: Cursor) -> dict[int, list[str]]:
    job, part = cursor.job, cursor.part
    events = [(finding.step, finding.kind) for finding in job.findings]
    if cursor.verdict is not None:
        events.append((cursor.verdict.recorded_step, "origin"))
    if part.harm is not None:
        events.append((part.harm.step, "harm"))
    elif part.status.failure is not None:
        events.append((part.status.failure.step, part.status.failure.type))
    return {step: [name for at, name in events if at == step] for step, _ in events}


def _of_rank(cursor: Cursor) -> str:
    return "" if cursor.rank is None else f" of rank {cursor.rank}"


def _figure(value: float | None) -> Text:
    if value is None:
        return ""
    return Phrase(wording.figure(value), "" if math.isfinite(value) else "bad")


def _other_losses(losses: list[float]) -> Text:
    text = f"of {len(losses)}, sum {wording.figure(sum(losses))}"
    return Phrase(text, "faint") if losses[1:] else ""


def _step_parts(cursor: Cursor) -> Iterator[ViewPart]:
    index, links = cursor.index, cursor.links
    has_values = index.number in cursor.part.steps_with_values
    kept = "values are kept" if has_values else "ops and summaries are kept, but no values"
    if isinstance(index.step, DumpedStep):
        kept = f"from dumps, {'with' if has_values else 'without'} values"
    yield cells.heading(f"Step {index.number}{_of_rank(cursor)}", Phrase(f"  {kept}", "faint"))
    counts = Counter(node.phase for node in index.nodes)
    ops: list[str | Phrase] = []
    for phase in filter(counts.__contains__, PHASES):
        ops += [Phrase(f"{counts[phase]:,} {phase}", "", links.command("ir", "-p", phase)), ", "]
    tensors: list[str | Phrase] = [Phrase(f"{len(index.tensors):,}", "", links.command("lt"))]
    if bad := [tensor for tensor in index.tensors if tensor.is_nonfinite]:
        tone = max(map(cells.tone, bad), key="bad".__eq__)
        line = links.command("lt", "-f", "has_inf_or_nan")
        tensors += [", of which ", Phrase(f"{len(bad):,} with NaN or Inf", tone, line)]
    yield Section(
        "", [Section("Nodes", [Paragraph(ops[:-1])]), Section("Tensors", [Paragraph(tensors)])]
    )
    yield from step_ends.parts(cursor, index) or (
        _tensors(cursor, "Feeds", index.feeds, links.command("pf")),
        _tensors(cursor, "Fetches", index.fetches, links.command("lt")),
    )


def _tensors(cursor: Cursor, title: str, tensors: list[Tensor], more: str) -> Section:
    rows: list[list[Text]] = [
        [cells.tensor_link(cursor.links, tensor), str(tensor.layout), cells.content(tensor)]
        for tensor in tensors[:_MOST_TENSORS]
    ]
    return cells.cut_table(title, rows, len(tensors), more)


def _neighbours(cursor: Cursor) -> list[Phrase]:
    kept, step = cursor.part.kept_steps, cursor.index.number
    near = [*[n for n in kept if n < step][-1:], *[n for n in kept if n > step][:1]]
    return [Phrase(f"step {n}", "", f"goto {n}{cursor.links.on_rank}") for n in near]


def _step_data(cursor: Cursor) -> dict[str, Any]:
    index = cursor.index
    return {
        "step": index.number,
        "nodes": len(index.nodes),
        "has_values": index.number in cursor.part.steps_with_values,
        "feeds": [tensor.name for tensor in index.feeds],
        "fetches": [tensor.name for tensor in index.fetches],
        **step_ends.data(index),
    }


def _run_data(part: Part) -> dict[str, Any]:
    return {
        "steps": part.step_count,
        "kept_steps": part.kept_steps,
        "steps_with_values": part.steps_with_values,
        "host": part.status.host,
        "rank": part.status.rank,
        "versions": part.status.versions,
    }
