"""`watch`, `unwatch`, `hits`, `recheck` and `conditions`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tdbg.analysis import wording
from tdbg.commands import arguments, groups
from tdbg.commands.command import Argument, command
from tdbg.commands.cursor import Cursor
from tdbg.commands.suggest import hint
from tdbg.commands.views import (
    Definitions,
    Paragraph,
    Phrase,
    Section,
    Text,
    View,
    ViewPart,
)
from tdbg.commands.watching import data
from tdbg.commands.watching.desk import desk_of, is_steering, narrowed
from tdbg.commands.watching.parts import Showing, by_first_hit, is_quiet_recommendation, tone
from tdbg.errors import UsageError
from tdbg.model.hits import Tally
from tdbg.watching import expressions, syntax, telling
from tdbg.watching.conditions import CONDITIONS, PARAMETERS
from tdbg.watching.selection import KEYS, KINDS
from tdbg.watching.watchpoint import ACTIONS, RECOMMENDED, spelled

MENU = [Phrase(name, "", name) for name in ("watch", "hits", "recheck", "conditions")]

_MISTAKEN = {"add": "watch CONDITION", "list": "watch", "delete": "unwatch N"}
_NONE = "There are no watchpoints. `watch recommended` sets some, and `conditions` lists all."


def complete_line(cursor: Cursor, before: Sequence[str], word: str) -> Iterable[str]:
    """For every word after `watch`, where an argument's own completer serves only one."""
    if not before:
        files = arguments.paths(cursor, before, word)
        own = [*cursor.registry.filters, *(path for path in files if path.endswith(".toml"))]
        return [*CONDITIONS, RECOMMENDED, *own]
    condition, index = CONDITIONS.get(spelled(before[0])), cursor.index
    key, has_value, _ = word.partition("=")
    values: dict[str, Iterable[str]] = {
        "kind": condition.kinds if condition else KINDS,
        "name": index.tensor_names,
        "exclude": index.tensor_names,
        "scope": index.scopes,
        "op": arguments.op_names(cursor, before, word),
        "dtype": sorted({tensor.layout.dtype for tensor in index.tensors}),
    }
    if before[-1].endswith("="):  # Taking `scope=` from the candidates leaves a space after it.
        return values.get(before[-1][:-1], ())
    if has_value:
        return [f"{key}={value}" for value in values.get(key, ())]
    keys = [*(condition.parameters if condition else ()), *values]
    return [*(f"{key}=" for key in keys), *ACTIONS]


def _numbers(cursor: Cursor, before: Sequence[str], word: str) -> Iterable[str]:
    return [str(tally.number) for tally in desk_of(cursor).active(cursor)]


def _tensors_with_hits(cursor: Cursor, before: Sequence[str], word: str) -> list[str]:
    tallies = desk_of(cursor).tallies(cursor)
    return [name for tally in tallies for name in (*tally.streaks, *tally.gaps)]


_NUMBER = Argument(
    "number",
    value="N",
    parse=arguments.positive,
    count="optional",
    complete=_numbers,
    help="a watchpoint's number (default: all)",
)


@command(
    "watch",
    group=groups.WATCHPOINTS,
    arguments=[
        Argument(
            "line",
            value="CONDITION",
            count="optional",
            help="a condition or an expression with its settings, `recommended`, or a TOML file",
        )
    ],
    examples=[
        ("watch gradient_too_large max_gt=1 scope=head", "a condition, on one module"),
        ("watch max_abs > 3 * prev.max_abs kind=gradient", "an expression"),
        ("watch operator_overflow stop", "pause a running program at a hit"),
        ("watch", "list them"),
    ],
)
def watch(cursor: Cursor, line: str | None) -> View:
    """Set a watchpoint, or with no argument list them.

    The rest of the line is read as `--watch` reads it, so it needs no quotes, and `>` compares. On
    a recording it is checked at once, as by `recheck`. A running program checks it from this step
    on, and pauses at a hit if it says `stop`. A tensor filter's name serves as a condition too.
    """
    desk = desk_of(cursor)
    if line is None:
        return _listed(cursor, [])
    if meant := _MISTAKEN.get(line.split()[0]):
        raise UsageError(f"there is no `watch {line.split()[0]}`. Type `{meant}`.")
    numbers = desk.add(cursor, line)
    if is_steering(cursor):
        return _listed(cursor, numbers)
    view = _results(cursor, [tally for tally in desk.tallies(cursor) if tally.number in numbers])
    return View(view.data | {"added": numbers}, view.parts, MENU)


@command("unwatch", group=groups.WATCHPOINTS, arguments=[_NUMBER], examples=[("unwatch 1", "")])
def unwatch(cursor: Cursor, number: int | None) -> View:
    """Delete a watchpoint. The hits that a run has stored stay in its recording."""
    desk_of(cursor).delete(cursor, number)
    return _listed(cursor, [])


@command(
    "hits",
    group=groups.WATCHPOINTS,
    arguments=[
        Argument(
            "-w",
            "--watchpoint",
            value="N",
            parse=arguments.positive,
            complete=_numbers,
            help="only those of this watchpoint",
        ),
        arguments.step_option("only the tensors that hit in this step"),
        Argument(
            "name",
            value="TENSOR",
            count="optional",
            complete=_tensors_with_hits,
            help="show this tensor's hits in full, each with its advice",
        ),
    ],
    examples=[("hits", ""), ("hits --step 10", ""), ("hits standardize/div_1:0", "")],
)
def hits(cursor: Cursor, watchpoint: int | None, step: int | None, name: str | None) -> View:
    """List the tensors that hit a watchpoint, and those that could not be checked.

    It shows each watchpoint's latest check: the run's own, or a `recheck`.
    """
    tallies = [t for t in desk_of(cursor).tallies(cursor) if watchpoint in (None, t.number)]
    if watchpoint is not None and not tallies:
        raise UsageError(f"there is no watchpoint {watchpoint}. `watch` lists them.")
    # The weights after the last update count as those of one more step.
    step = step if step == cursor.job.steps else _step(cursor, step)
    if name is None:
        view = _results(cursor, [narrowed(tally, None, step) for tally in tallies])
        return _with_caveat(view, tallies, step)
    known = _tensors_with_hits(cursor, (), "")
    if (tensor := cursor.find_tensor(name)) is None and name not in known:
        near = hint(name, [*known, *cursor.index.tensor_names], "`hits` lists those that hit.")
        raise UsageError(f"there is no tensor {name!r}.{near}")
    name = tensor.name if tensor and name not in known else name
    view = _of_tensor(cursor, name, [narrowed(tally, name, step) for tally in tallies])
    return _with_caveat(view, [narrowed(tally, name, None) for tally in tallies], step)


@command(
    "recheck",
    group=groups.WATCHPOINTS,
    arguments=[arguments.step_option("only this step (default: all that are recorded)"), _NUMBER],
    examples=[("recheck", ""), ("recheck --step 10", "")],
)
def recheck(cursor: Cursor, step: int | None, number: int | None) -> View:
    """Check watchpoints against what is recorded, without running the program.

    It covers the steps whose ops are kept and, for weights, gradients and the loss, the history
    too. A check that needs values has an answer only where those are kept. `hits` then shows the
    result in place of the run's own, until `reload` or the next pause. In a job it checks one rank,
    the one that you are at.
    """
    desk = desk_of(cursor)
    numbers, notes = desk.recheck(cursor, number, _step(cursor, step))
    view = _results(cursor, [tally for tally in desk.tallies(cursor) if tally.number in numbers])
    return _noted(view if numbers or not notes else View(view.data), notes)


@command("conditions", group=groups.WATCHPOINTS, examples=[("conditions", "")])
def conditions(cursor: Cursor) -> View:
    """List the conditions of watchpoints with their parameters, and the fields of expressions."""
    rows: list[tuple[Text, Text]] = []
    listed = []
    for name, condition in CONDITIONS.items():
        defaults = {key: PARAMETERS[key].default for key in condition.parameters}
        defaults |= condition.defaults
        parameters = [
            {
                "name": key,
                "allowed": PARAMETERS[key].allowed.text,
                "default": default,
                "is_threshold": key in condition.thresholds,
                "needs": PARAMETERS[key].needs,
            }
            for key, default in defaults.items()
        ]
        facts = {"name": name, "badge": condition.badge, "kinds": condition.kinds}
        listed.append(facts | {"parameters": parameters})
        shown = [key if value is None else f"{key}={value:g}" for key, value in defaults.items()]
        can_be_set = condition.defaults or not condition.thresholds
        term = Phrase(name, "", f"watch {name}" if can_be_set else "")
        rows.append((term, ", ".join(shown) or Phrase("any NaN or Inf", "faint")))
    others: list[tuple[Text, Text]] = [
        ("expressions", f"{', '.join(expressions.FIELDS)}; prev.FIELD"),
        ("kind=", ", ".join(KINDS)),
        ("patterns", f"{', '.join(f'{key}=' for key in KEYS)} with * and ?"),
        ("action", " or ".join(ACTIONS)),
    ]
    choices = {"fields": expressions.FIELDS, "kinds": [*KINDS], "patterns": [*KEYS]}
    found = {"conditions": listed, **choices, "actions": ACTIONS}
    return View(found, [Definitions(rows), Definitions(others)], MENU)


def _step(cursor: Cursor, step: int | None) -> int | None:
    return None if step is None else arguments.step_among(cursor.job.steps, step)


def _with_caveat(view: View, tallies: list[Tally], step: int | None) -> View:
    streaks = (streak for tally in tallies for streak in tally.streaks.values())
    if step is None or not any(streak.may_have_dropped(step) for streak in streaks):
        return view
    text, anew = "Only a tensor's first and latest hits are listed. ", f"recheck --step {step}"
    note = Paragraph([Phrase(text, "warn"), Phrase(anew, "", anew), " may find more."])
    return View(view.data, [*view.parts, note], MENU)


def _listed(cursor: Cursor, new: list[int]) -> View:
    tallies = desk_of(cursor).active(cursor)
    rows: list[tuple[Text, Text]] = []
    for tally in tallies:
        number = Phrase(str(tally.number), "good" if tally.number in new else "")
        counts = Phrase(telling.counts(tally), tone(tally), f"hits -w {tally.number}")
        rows.append((number, Phrase(syntax.line_of(tally.fields), "strong")))
        rows.append(("", [counts, "  ", Phrase("delete", "", f"unwatch {tally.number}")]))
    parts: list[ViewPart] = [Definitions(rows) if rows else Paragraph(_NONE)]
    if any(tally.number in new and tally.fields["action"] == "log" for tally in tallies):
        parts.append(Paragraph(Phrase("It only logs. One that ends in `stop` pauses.", "faint")))
    return View({"watchpoints": [*map(data.of_watchpoint, tallies)], "added": new}, parts, MENU)


def _results(cursor: Cursor, tallies: list[Tally]) -> View:
    showing, parts = Showing(cursor.job), list[ViewPart]()
    quiet = [tally for tally in tallies if tallies[1:] and is_quiet_recommendation(tally)]
    for tally in (tally for tally in tallies if tally not in quiet):
        first = [p for s in by_first_hit(tally)[:1] for p in showing.hit(s.first, s.rank)]
        parts.append(Section(f"Watch {tally.number}", showing.heading(tally) + first))
        parts += showing.tables(tally)
    parts += showing.without_hits(quiet)
    view = View(data.of_tallies(tallies), parts or [Paragraph(_NONE)], MENU)
    return _noted(view, _rank_notes(cursor, tallies))


def _of_tensor(cursor: Cursor, name: str, tallies: list[Tally]) -> View:
    showing, parts = Showing(cursor.job), list[ViewPart]()
    notes = _rank_notes(cursor, tallies)
    unsure = [tally for tally in tallies if tally.unlisted and not tally.streaks]
    tallies = [tally for tally in tallies if tally.streaks or tally.gaps]
    for tally in tallies:
        own: list[ViewPart] = [Paragraph(Phrase(syntax.line_of(tally.fields), "strong"))]
        own += [part for streak in tally.streaks.values() for part in showing.streak(streak)]
        own += [Paragraph(showing.gap(gap)) for gap in tally.gaps.values()]
        parts.append(Section(f"Watch {tally.number}", own))
    for tally in unsure:
        text = f"{name} is not listed, but may have hit. {telling.unlisted(tally)}"
        parts.append(Section(f"Watch {tally.number}", [Paragraph(text)]))
    shown = data.of_tallies([*tallies, *(tally for tally in unsure if not tally.gaps)])
    return _noted(View(shown, parts or [Paragraph(f"{name} has no hit.")], MENU), notes)


def _rank_notes(cursor: Cursor, tallies: list[Tally]) -> list[str]:
    """Or no hit on one rank would pass for none in the job."""
    numbers: dict[str, list[int]] = {}
    for tally in tallies:
        if (rank := desk_of(cursor).lone_rank(tally)) is not None:
            numbers.setdefault(rank, []).append(tally.number)
    texts = [
        f"Only rank {rank} was checked for watchpoint{'s' * bool(own[1:])} "
        f"{wording.listing(own, len(own))}."
        for rank, own in numbers.items()
    ]
    return [" ".join([*texts, "For another, go there and `recheck`."])] if texts else []


def _noted(view: View, notes: list[str]) -> View:
    shown = [Paragraph(Phrase(note, "warn")) for note in notes]
    every = [*view.data.get("notes", ()), *notes]
    return View(view.data | {"notes": every}, [*view.parts, *shown], MENU)


COMMANDS = [watch, unwatch, hits, recheck, conditions]
