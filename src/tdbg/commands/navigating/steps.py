"""`steps` and `goto`: the steps of a run, and going to one."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from tdbg.analysis import wording
from tdbg.analysis.figures.course import StepFigures, course
from tdbg.commands import cells, groups
from tdbg.commands.arguments import RANK, integer, rank_option, step_numbers
from tdbg.commands.command import Argument, command
from tdbg.commands.cursor import Cursor
from tdbg.commands.navigating.step_view import of_rank, step_view
from tdbg.commands.views import (
    Column,
    Lazy,
    Phrase,
    Text,
    View,
)
from tdbg.errors import UsageError

_PLACES = ("origin", "first", "last", "prev", "next")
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


@command("steps", group=groups.RUN, arguments=[RANK], examples=[("steps", "")])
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
    title = cells.heading(cells.counted(part.step_count, "step") + of_rank(cursor) + thinned)
    listed = Lazy(figures, lambda each: each._asdict() | {"kept": kept(each.step).split(", ")})
    menu = [Phrase("plot loss", "", f"trend loss{on_rank}")] * any(f.losses for f in figures)
    body = cells.listing(_COLUMNS, Lazy(figures, row), focus)
    return View({"step": position, "count": part.step_count, "steps": listed}, [title, body], menu)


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
        rank_option("go to this rank too"),
    ],
    examples=[("goto 9", ""), ("goto origin", "back to where the NaN was born")],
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


def _figure(value: float | None) -> Text:
    if value is None:
        return ""
    return Phrase(wording.figure(value), "" if math.isfinite(value) else "bad")


def _other_losses(losses: list[float]) -> Text:
    text = f"of {len(losses)}, sum {wording.figure(sum(losses))}"
    return Phrase(text, "faint") if losses[1:] else ""
