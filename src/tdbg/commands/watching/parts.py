"""How watchpoints and their hits are shown."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from tdbg.analysis import wording
from tdbg.analysis.job import Job
from tdbg.commands import cells
from tdbg.commands.links import Links
from tdbg.commands.source import Excerpts
from tdbg.commands.views import (
    Column,
    Paragraph,
    Phrase,
    Section,
    Style,
    Text,
    ViewPart,
)
from tdbg.model.hits import MOST_GAPS, Gap, Halt, Hit, Streak, Tally
from tdbg.watching import syntax, telling

_MOST_NAMED = 4
_TENSOR = re.compile(r"(\S+_\d+:\d+)")
_HIT_COLUMNS = [
    Column("tensor", 6, narrowest=24),
    Column("steps", 5, rank=1, narrowest=12),
    Column("hits", 4, is_number=True, rank=3),
    Column("at first", 8, narrowest=24),
    Column("line", 4, rank=2),
]
_GAP_COLUMNS = [
    Column("cannot be checked", 17, narrowest=24),
    Column("steps", 5, rank=1),
    Column("times", 5, is_number=True, rank=2),
    Column("reason", 6),
]


class Showing:
    def __init__(self, job: Job) -> None:
        part = job.part
        self._excerpts = Excerpts(part.sources if part else {}, job.manifest["cwd"], full=False)
        self._kept_steps = set(part.kept_steps if part else ())
        self._rank = part.status.rank if part else 0
        self._name = job.roster.name_of(part) if part and job.roster.is_several else None

    def in_report(
        self, tallies: Sequence[Tally], halt: Halt | None, *, full: bool
    ) -> Iterator[ViewPart]:
        """The first hit of each, or the one that stopped the program, which then comes first."""
        stopped = halt and halt.watchpoint
        for tally in sorted(filter(is_noteworthy, tallies), key=lambda t: t.number != stopped):
            parts, streaks = self.heading(tally, with_error=full), by_first_hit(tally)
            if halt is not None and tally.number == stopped:
                parts += self.hit(halt.hit)
                others = [each for each in streaks if each.first.tensor != halt.hit.tensor]
            else:
                parts += self.hit(streaks[0].first, streaks[0].rank) if streaks else []
                others = streaks[1:]
            if others:
                parts.append(_also(others, len(others) if full else _MOST_NAMED))
            yield Section(f"Watch {tally.number}", parts)
        quiet = [tally for tally in tallies if not full and is_quiet_recommendation(tally)]
        for tally in tallies:
            if not (is_noteworthy(tally) or tally in quiet):
                yield Section(f"Watch {tally.number}", self.heading(tally, with_error=full))
        yield from self.without_hits(quiet)

    @staticmethod
    def without_hits(recommended: Sequence[Tally]) -> Iterator[ViewPart]:
        if recommended:
            text = f"{cells.counted(len(recommended), 'recommended watchpoint')} had no hit."
            yield Section("Watch", [Paragraph(text)])

    def heading(self, tally: Tally, *, with_error: bool = True) -> list[ViewPart]:
        """The run has told of an error when it came, so its closing report does not again."""
        line = Phrase(syntax.line_of(tally.fields), "strong")
        counts = Phrase(telling.counts(tally), tone(tally))
        steps = f", in {_steps([tally.steps], 'step')}" if tally.checks else ""
        parts: list[ViewPart] = [
            Paragraph([line, Phrase(" (deleted)" * tally.is_deleted, "faint")]),
            Paragraph([counts, f"{steps}."]),
        ]
        if tally.unlisted:
            parts.append(Paragraph(Phrase(telling.unlisted(tally), "faint")))
        problems = telling.problems(tally) if with_error else telling.mismatches(tally)
        return parts + [Paragraph(Phrase(text, "warn")) for text in problems]

    def hit(self, hit: Hit, rank: int | None = None) -> list[ViewPart]:
        is_ours = rank in (None, self._rank)
        step, name = hit.step - hit.is_final, _link_to_hits(hit.tensor, hit.step)
        links, advice = Links(step, self._name), list[str | Phrase](_TENSOR.split(hit.advice))
        if is_ours and step in self._kept_steps:
            name = name if hit.is_final else links.tensor(hit.tensor)
            advice[1::2] = [links.tensor(str(word)) for word in advice[1::2]]
        when = telling.when(hit).removeprefix("in ").capitalize()
        where = f"{when}{'' if is_ours else f' of rank {rank}'}, "
        measured: Text = [where, name, ": ", Phrase(telling.readings(hit.readings), "warn")]
        parts: list[ViewPart] = [Paragraph(measured)]
        if hit.frame is not None:
            parts.append(self._excerpts.of(hit.frame, "", "warn"))
        return [*parts, Paragraph(advice)]

    def streak(self, streak: Streak) -> list[ViewPart]:
        parts = self.hit(streak.first, streak.rank)
        if streak.count > 1:
            parts.append(
                Paragraph(
                    f"It hit {streak.count:,} times, in {_steps(streak.spans, 'step')}. "
                    f"The last time: {telling.readings(streak.latest)}."
                )
            )
        return parts

    @staticmethod
    def gap(gap: Gap) -> str:
        steps, times = _steps([[gap.first_step, gap.last_step]], "step"), f", {gap.count:,} times"
        why = telling.reasons(gap.reasons)
        return f"{gap.tensor} cannot be checked in {steps}{times * (gap.count > 1)}: {why}."

    def tables(self, tally: Tally) -> Iterator[ViewPart]:
        if streaks := by_first_hit(tally):
            yield cells.listing(_HIT_COLUMNS, [*map(self._row, streaks)])
        rows: list[list[Text]] = [
            [
                _link_to_hits(gap.tensor),
                _steps([[gap.first_step, gap.last_step]]),
                f"{gap.count:,}",
                telling.reasons(gap.reasons),
            ]
            for gap in tally.gaps.values()
            if gap.count > 1 or gap.reasons != ["no_previous"]  # Every tensor has a first step.
        ]
        if rows:
            yield cells.listing(_GAP_COLUMNS, rows)
        if rows and len(tally.gaps) >= MOST_GAPS:
            text = f"A watchpoint lists {MOST_GAPS} tensors at most that cannot be checked."
            yield Paragraph(Phrase(text, "faint"))

    def _row(self, streak: Streak) -> list[Text]:
        frame, place = streak.first.frame, Phrase("")
        if frame is not None:
            place = Links(None).line(wording.place(frame), frame.file, frame.line)
        measured = telling.readings(streak.first.readings)
        name = _link_to_hits(streak.first.tensor)
        return [name, _steps(streak.spans), f"{streak.count:,}", measured, place]


def is_noteworthy(tally: Tally) -> bool:
    return bool(tally.hits or any(telling.mismatches(tally)))


def is_quiet_recommendation(tally: Tally) -> bool:
    return bool(tally.fields.get("recommended")) and not tally.hits


def tone(tally: Tally) -> Style:
    return "warn" if tally.hits else ""


def by_first_hit(tally: Tally) -> list[Streak]:
    return sorted(tally.streaks.values(), key=lambda streak: streak.first.step)


def halt_in_words(halt: Halt) -> str:
    when = ", before its update" * halt.is_before_update
    return f"watchpoint {halt.watchpoint} {telling.when(halt.hit)}{when}"


def _link_to_hits(name: str, step: int | None = None) -> Phrase:
    return Phrase(name, "", Links(step).command("hits", target=name))


def _also(streaks: Sequence[Streak], most: int) -> Paragraph:
    text: list[str | Phrase] = ["It also hit "]
    for streak in streaks[:most]:
        text += [_link_to_hits(streak.first.tensor, streak.first.step), ", "]
    return Paragraph([*text[:-1], " and more." if streaks[most:] else "."])


def _steps(spans: Sequence[Sequence[int]], noun: str = "") -> str:
    """Such as "steps 3, 5 to 9"."""
    runs = [str(a) if a == b else f"{a} to {b}" for a, b in spans]
    text = ", ".join([*runs[:3], "...", runs[-1]] if runs[5:] else runs)
    return f"{noun}{'s' * (not text.isdecimal())} {text}" if noun else text
