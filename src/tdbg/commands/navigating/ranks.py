"""`rank` and `ranks`: the processes of a job."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import Any

from tdbg.analysis import wording
from tdbg.analysis.figures import rank_map
from tdbg.analysis.figures.rank_map import FIGURES, RankMap, Row
from tdbg.analysis.roster import describe
from tdbg.commands import cells, groups, words
from tdbg.commands.arguments import integer, rank_names, step_among, step_numbers
from tdbg.commands.command import Argument, command
from tdbg.commands.cursor import Cursor
from tdbg.commands.navigating.step_view import step_view
from tdbg.commands.reporting.roll_call import extent
from tdbg.commands.views import Column, Lazy, Paragraph, Phrase, Section, Text, View, ViewPart
from tdbg.errors import UsageError
from tdbg.model.dtypes import Array
from tdbg.recording.part import Part
from tdbg.recording.status import LISTENER

_MOST_ROWS, _MOST_COLUMNS, _WIDEST_CELL = 18, 32, 3
_NEAR = 0.32  # the gap of a quarter more
_ENDINGS = {
    "running": "running, or killed",
    "harmed": "stopped by harm",
    "stopped": "stopped by a watchpoint",
    "abandoned": "no longer recorded",
}
_SIGNS = {
    ".": (Phrase(".", "faint"), "as the median rank"),
    "+": (Phrase("+"), "above it"),
    "-": (Phrase("-"), "below it"),
    "#": (Phrase("#", "warn"), "far above"),
    "_": (Phrase("_", "warn"), "far below"),
    "N": (Phrase("N", "bad"), "NaN or Inf"),
    "O": (Phrase("O", "highlight"), "the origin"),
    "x": (Phrase("x", "warn"), "stopped"),
}


def span(text: str) -> slice:
    if not (bounds := re.fullmatch(r"([0-9]{0,12}):([0-9]{0,12})", text)):
        raise UsageError(f"{text!r} is no range such as 8:16, which leaves out its end.")
    return slice(*(int(bound) if bound else None for bound in bounds.groups()))


@command(
    "rank",
    group=groups.RUN,
    arguments=[
        Argument(
            "name",
            value="RANK",
            count="optional",
            complete=rank_names,
            help="a number; or 3.2 for the second process of rank 3; or origin, prev or next",
        ),
        Argument(
            "to",
            value="STEP",
            count="optional",
            parse=integer,
            complete=step_numbers,
            help="go to this step too",
        ),
    ],
    examples=[("rank", "the one that commands look at"), ("rank 0 9", "rank 0, in step 9")],
)
def rank(cursor: Cursor, name: str | None, to: int | None) -> View:
    """Go to another rank of a job, or to another process. Other commands then look at that one.

    The step stays. If that rank has not kept its ops, it is the nearest one that is kept.

    A command's own `--rank RANK` looks at a rank without going there.
    """
    kept = cursor.any_part.kept_steps if cursor.any_part else []
    count = max(cursor.job.steps, max(kept, default=-1) + 1)  # A paused step is not counted yet.
    wanted = step_among(count, to) if to is not None else cursor.position if kept else None
    if name is not None:
        cursor.switch_to(_destination(cursor, name), wanted)
    part = cursor.part
    own = cursor.job.roster.name_of(part)
    parts: list[ViewPart] = [cells.heading(f"Rank {own}", Phrase(f"  {_about(part)}", "faint"))]
    notes = list(part.damage)
    if wanted is not None and wanted != cursor.position:
        notes.append(f"It has no ops of step {wanted}, so this is the nearest step that has.")
    parts += [Section("Note", [Paragraph(Phrase(text, "warn")) for text in notes])] * bool(notes)
    step = step_view(cursor)
    names = list(cursor.job.roster.by_name)
    at = names.index(own)
    near = [
        Phrase(f"rank {n}", "", f"rank {n}") for n in names[max(at - 1, 0) : at + 2] if n != own
    ]
    return View(step.data | _process_data(own, part), [*parts, *step.parts], [*near, *step.menu])


@command(
    "ranks",
    group=groups.RUN,
    arguments=[
        Argument(
            "figure",
            value="|".join(FIGURES),
            choices=tuple(FIGURES),
            default="loss",
            count="optional",
            help="the loss (default), the gradients' norm, or the count of NaN and Inf",
        ),
        Argument(
            "-r", "--ranks", value="A:B", parse=span, help="only the ranks from A to before B"
        ),
        Argument(
            "-s", "--steps", value="A:B", parse=span, help="only the steps from A to before B"
        ),
        Argument("-a", "--all", help="give each rank a row, however many there are"),
    ],
    examples=[("ranks", ""), ("ranks grad -s 8:", "the gradients' norm, from step 8 on")],
)
def ranks(cursor: Cursor, figure: str, **options: Any) -> View:
    """Show the ranks by steps, and say which stand out. A cell leads to its rank and step.

    A cell compares a rank with the median one in that step. Of several steps it has the largest.
    Among many ranks, those that stand out get a row each, and the others share rows.
    """
    roster, chosen = cursor.job.roster, options["ranks"] or slice(None)
    found = drawn(
        cursor,
        figure,
        most_rows=len(roster.by_name) + len(roster.missing) if options["all"] else _MOST_ROWS,
        most_columns=_MOST_COLUMNS,
        ranks=chosen,
        steps=options["steps"] or slice(None),
    )
    if options["steps"] and not found.spans:
        steps = cells.counted(cursor.job.steps, "step")
        raise UsageError(f"there are no figures of those steps. The run has {steps}, from 0.")
    data = {
        "figure": figure,
        "spans": found.spans,
        "rows": Lazy(found.rows, _row_data),
        "process": cursor.any_part and roster.name_of(cursor.any_part),
        "world_size": max(roster.world_size, len(roster.ranks)),
        "missing_ranks": roster.missing,
        "processes": Lazy(list(roster.by_name.items()), lambda item: _process_data(*item)),
    }
    screen = _Screen(cursor, found, figure, options["steps"])
    title = cells.heading(extent(roster), Phrase(f"  {FIGURES[figure]} by step", "faint"))
    menu = [Phrase(each, "", screen.link(each, chosen)) for each in FIGURES if each != figure]
    if any(row.names[1:] and not row.is_missing for row in found.rows):
        menu.append(Phrase("every rank", "", f"{screen.link(figure, chosen)} -a"))
    return View(data, [title, screen.listing(), screen.legend()], menu)


def drawn(cursor: Cursor, figure: str, **limits: Any) -> RankMap:
    def track(parts: Any) -> Iterator[Part]:
        return cursor.progress.track("reading ranks", parts)

    found = rank_map.rank_map(cursor.job, figure, track=track, **limits)
    if not found.rows:
        ranks = describe(cursor.job.roster.ranks)
        raise UsageError(f"the recording has no rank there. It has {ranks}.")
    return found


def map_data(found: RankMap) -> dict[str, Any]:
    """For the web page, which needs more to draw it than the command's data holds."""

    def row_data(row: Row) -> dict[str, Any]:
        notes = [{"text": note.text, "tone": note.tone} for note in row.notes]
        return _row_data(row) | {"notes": notes, "range": _range(row), "ends_at": row.ends_at}

    rows = Lazy(found.rows, row_data)
    return {"spans": found.spans, "rows": rows, "spike": found.spike, "origin": found.origin}


def _row_data(row: Row) -> dict[str, Any]:
    def known(numbers: Array) -> list[float | None]:
        return [None if math.isnan(n) else float(f"{n:.5g}") for n in numbers.tolist()]

    return {
        "label": row.label,
        "count": len(row.names),
        "notes": [note.text for note in row.notes],
        "values": known(row.values),
        "gaps": known(row.gaps),
        "broken": row.broken.tolist(),
        "steps": row.steps.tolist(),
        "ranks": [row.names[place] for place in row.places.tolist()],
        "is_missing": row.is_missing,
    }


class _Screen:
    def __init__(self, cursor: Cursor, found: RankMap, figure: str, steps: slice | None) -> None:
        self._found, self._figure, self._steps = found, figure, steps
        self._current = cursor.rank
        self._width = min(_MOST_COLUMNS // max(len(found.spans), 1), _WIDEST_CELL)

    def link(self, figure: str, ranks: slice) -> str:
        line = ["ranks", *[figure] * (figure != "loss")]
        for flag, chosen in (("-r", ranks), ("-s", self._steps)):
            if chosen is not None and chosen != slice(None):
                line += [flag, f"{chosen.start or ''}:{'' if chosen.stop is None else chosen.stop}"]
        return words.join(*line)

    def listing(self) -> ViewPart:
        rows = self._found.rows
        columns = [
            Column("", 1),
            Column("rank", max(len(row.label) for row in rows), is_number=True),
            Column(self._ruler(), self._width * len(self._found.spans)),
            Column("last", 0, is_number=True, rank=1),
            Column("", 0, narrowest=24),
        ]
        return cells.listing(columns, Lazy(range(len(rows)), self._row))

    def legend(self) -> ViewPart:
        found = self._found
        used = {sign for at in range(len(found.rows)) for sign in self._signs(at)}
        text: list[str | Phrase] = []
        for sign in filter(used.__contains__, _SIGNS):
            meaning = "none" if (sign, self._figure) == (".", "nonfinite") else _SIGNS[sign][1]
            text += [_SIGNS[sign][0], Phrase(f" {meaning}   ", "faint")]
        if (size := max((last - first + 1 for first, last in found.spans), default=0)) > 1:
            text.append(Phrase(f"A column has up to {size:,} steps.", "faint"))
        return Paragraph(text or "No step has this figure.")

    def _ruler(self) -> str:
        line = ""
        for column, (first, _) in enumerate(self._found.spans):
            start, room = column * self._width, len(self._found.spans) * self._width
            if (not line or start > len(line)) and start + len(str(first)) <= room:
                line = line.ljust(start) + str(first)
        return line

    def _row(self, at: int) -> list[Text]:
        row = self._found.rows[at]
        link = self.link(self._figure, span(_range(row))) if row.names[1:] else f"rank {row.label}"
        marks: list[str | Phrase] = []
        for column, sign in enumerate(self._signs(at)):
            goes = f"rank {row.names[row.places[column]]} {row.steps[column]}"
            mark = _SIGNS[sign][0]._replace(command=goes) if sign in _SIGNS else Phrase(sign)
            marks += [mark, " " * (self._width - 1)]
        notes: list[str | Phrase] = []
        for note in row.notes:
            notes += [Phrase(note.text, note.tone), ", "]
        return [
            Phrase(">", "strong") if self._current in row.names else "",
            Phrase(row.label, "strong" if row.notes else "", "" if row.is_missing else link),
            marks,
            self._last(row),
            notes[:-1],
        ]

    def _signs(self, at: int) -> list[str]:
        row, far = self._found.rows[at], self._found.spike
        signs = []
        for column, gap in enumerate(row.gaps.tolist()):
            if (at, column) == self._found.origin:
                signs.append("O")
            elif row.broken[column]:
                signs.append("N")
            elif math.isnan(gap):
                signs.append("x" if column == row.ends_at else " ")
            elif abs(gap) <= max(_NEAR, far / 3):
                signs.append(".")
            else:
                signs.append(("#" if gap > far else "+") if gap > 0 else "_" if gap < -far else "-")
        return signs

    def _last(self, row: Row) -> Text:
        for value, is_broken in zip(row.values[::-1].tolist(), row.broken[::-1], strict=True):
            if not math.isnan(value):
                text = f"{value:,.0f}" if self._figure == "nonfinite" else wording.figure(value)
                return Phrase(text, "bad" if is_broken else "")
            if is_broken:
                return Phrase("N", "bad")
        return ""


def _range(row: Row) -> str:
    first, last = (int(row.names[at].partition(".")[0]) for at in (0, -1))
    return f"{first}:{last + 1}"


def _destination(cursor: Cursor, where: str) -> Part | None:
    job = cursor.job
    if where == "origin":
        if job.verdict is None:
            raise UsageError("there is no origin: this run did no harm.")
        return None
    if where not in ("prev", "next"):
        return job.roster.find(where)
    parts = list(job.roster.by_name.values())
    at = parts.index(cursor.part)
    beyond = parts[at + 1 :] if where == "next" else parts[:at][::-1]
    if (part := next((each for each in beyond if each.kept_steps), None)) is None:
        end = "last" if where == "next" else "first"
        raise UsageError(f"rank {job.roster.name_of(cursor.part)} is the {end} that has ops.")
    return part


def _about(part: Part) -> str:
    status, (host, pid) = part.status, part.status.program
    ending = _ENDINGS.get(status.ending, status.ending)
    if status.engine == LISTENER:
        return f"sent to `tdbg listen`, {ending}"
    if pid:
        return f"pid {pid} on {host}, {ending}"
    if part.has_only_dumps:
        return f"dumped on {host}" if host else "dumped"
    return "no status"


def _process_data(name: str, part: Part) -> dict[str, Any]:
    status, (host, pid) = part.status, part.status.program
    return {
        "name": name,
        "rank": status.rank,
        "host": host,
        "pid": pid,
        "folder": part.path.name,
        "ending": status.ending,
        "steps": part.steps_told,
        "damage": part.damage,
    }
