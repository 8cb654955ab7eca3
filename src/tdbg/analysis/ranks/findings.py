"""The findings that take more than one rank to see."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from tdbg.analysis.findings.silence import Silence
from tdbg.analysis.ranks import batches, drift, stops
from tdbg.analysis.ranks.peers import by_launch
from tdbg.model.outcome import Finding
from tdbg.recording import folder
from tdbg.recording.part import Part
from tdbg.recording.segment import MALFORMED, Damaged


def of_recording(path: Path) -> list[Finding]:
    return of_job([Part(part, lazily=True) for part in folder.parts(path)])


def of_job(parts: Sequence[Part]) -> list[Finding]:
    """What a restart has done again is given once."""
    found: dict[tuple[object, ...], Finding] = {}
    for peers in by_launch(parts):
        first = next(iter(peers.values())).part
        silence = Silence(first.status.silence)
        for check in (stops.findings, drift.findings, batches.findings):
            try:
                for each in silence.apply(check(peers)):
                    found.setdefault((each.kind, each.severity, each.file, each.line), each)
            except (OSError, Damaged, *MALFORMED) as error:
                note = f"The ranks could not be compared in full: {type(error).__name__}."
                first.damage += [note] * (note not in first.damage)
    return list(found.values())
