"""What a report says of a job's processes: how many there are, and which are missing or damaged."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from tdbg.analysis.job import Job
from tdbg.analysis.roster import Roster, describe
from tdbg.commands.cells import counted
from tdbg.commands.views import Paragraph, Phrase, Section, ViewPart

_MOST_FAULTS = 6


def extent(roster: Roster) -> str:
    """Such as "7 of 8 ranks on 2 hosts"."""
    count = len(roster.by_name)
    if not roster.has_ranks:
        return f"{count:,} process{'es' * (count != 1)}"
    world = max(roster.world_size, len(roster.ranks))
    text = f"{world - len(roster.missing):,} of " * bool(roster.missing) + counted(world, "rank")
    text += f" in {count:,} processes" * (count > len(roster.ranks))
    return text + f" on {len(roster.hosts):,} hosts" * (len(roster.hosts) > 1)


def gaps(job: Job) -> str:
    """Such as "rank 2 is missing, and ranks 4 to 7 are damaged". It is empty if none is."""
    groups: dict[str, Sequence[int | str]] = {
        "missing": job.missing_ranks,
        "damaged": [*_damaged(job)],
        "of another job": _strangers(job),
    }
    return ", and ".join(
        f"{describe(ranks)} {'are' if ranks[1:] else 'is'} {word}"
        for word, ranks in groups.items()
        if ranks and job.roster.is_several
    )


def damage(job: Job) -> list[str]:
    if not job.roster.is_several:
        return [text for part in job.parts for text in part.damage]
    faults = [f"Rank {name}: {text}" for name, own in _damaged(job).items() for text in own]
    if missing := job.missing_ranks:
        faults.insert(0, f"There is no part of {describe(missing)}.")
    return faults


def data(job: Job) -> dict[str, Any]:
    roster = job.roster
    if not roster.is_several:
        return {}
    return {
        "world_size": max(roster.world_size, len(roster.ranks)),
        "missing_ranks": job.missing_ranks,
        "foreign_ranks": _strangers(job),
        "damaged_ranks": sorted({roster.by_name[name].status.rank for name in _damaged(job)}),
    }


def parts(job: Job, *, full: bool) -> Iterator[ViewPart]:
    roster = job.roster
    if job.alone is not None and roster.is_several:
        scope = f"This is of rank {roster.name_of(job.alone)} alone, among {extent(roster)}."
    elif roster.has_ranks or gaps(job):
        scope = f"{extent(roster)}."
    else:
        return
    text: list[str | Phrase] = [scope]
    if summary := gaps(job):
        text += [" ", Phrase(f"{summary[0].upper()}{summary[1:]}.", "warn")]
    if job.missing_ranks:
        text.append(" If another machine has recorded them apart, copy its parts/* in.")
    faults = damage(job)[bool(job.missing_ranks) :]
    if not full and len(faults) > _MOST_FAULTS:
        faults[_MOST_FAULTS:] = [f"--full lists {len(faults) - _MOST_FAULTS:,} more."]
    yield Section("Job", [Paragraph(text), *map(Paragraph, faults)])


def _strangers(job: Job) -> list[int]:
    return [] if job.alone else job.roster.strangers


def _damaged(job: Job) -> dict[str, list[str]]:
    if (part := job.alone) is None:
        return job.roster.damaged()
    return {job.roster.name_of(part): part.damage} if part.damage else {}
