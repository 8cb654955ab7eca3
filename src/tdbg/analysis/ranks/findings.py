"""The findings that take more than one rank to see."""

from __future__ import annotations

from collections.abc import Sequence

from tdbg.analysis.findings.silence import Silence
from tdbg.analysis.ranks import batches, drift, stops
from tdbg.analysis.ranks.roster import rosters
from tdbg.model.outcome import Finding
from tdbg.recording.part import Part
from tdbg.recording.segment import MALFORMED, Damaged


def of_job(parts: Sequence[Part]) -> list[Finding]:
    found: list[Finding] = []
    for roster in rosters(parts).values():
        first = next(iter(roster.values())).part
        silence = Silence(first.status.silence)
        for check in (stops.findings, drift.findings, batches.findings):
            try:
                found += silence.apply(check(roster))
            except (OSError, Damaged, *MALFORMED) as error:
                note = f"The ranks could not be compared in full: {type(error).__name__}."
                first.damage += [note] * (note not in first.damage)
    return found
