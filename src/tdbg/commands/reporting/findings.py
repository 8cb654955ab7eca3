"""The parts of a report that tell of findings."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from tdbg.analysis.job import Job
from tdbg.analysis.roster import describe
from tdbg.commands.source import Excerpts
from tdbg.commands.views import Paragraph, Phrase, Section, ViewPart
from tdbg.model.outcome import Finding


def finding_data(finding: Finding) -> dict[str, Any]:
    clues = [{"file": f.file, "line": f.line, "label": label} for f, label in finding.clues]
    return asdict(finding) | {"clues": clues}


def finding_parts(job: Job, *, full: bool) -> Iterator[ViewPart]:
    """Without `full`, an effect or a note is only its message."""
    for finding in job.findings:
        yield section(job, finding, full=full)


def section(job: Job, finding: Finding, *, full: bool) -> Section:
    is_warning = finding.severity == "warning"
    title = "Effect" if finding.caused_by else "Warning" if is_warning else "Info"
    kind = Phrase(finding.kind, "warn" if is_warning else "strong")
    when = f", from step {finding.step}{_on_which_ranks(job, finding)}."
    parts: list[ViewPart] = [Paragraph([kind, f"{when} {finding.message}"])]
    if full or title == "Warning":
        part = job.finder_of(finding)
        sources = part.sources if part else {}
        excerpts = Excerpts(sources, job.manifest["cwd"], full=False)
        for _, clues in itertools.groupby(finding.clues, key=lambda clue: clue.frame[:2]):
            first, *others = clues
            parts.append(excerpts.with_marks(excerpts.of(*first, "warn"), others))
        parts.append(Paragraph(finding.advice))
    return Section(title, parts)


def _on_which_ranks(job: Job, finding: Finding) -> str:
    """Nothing, if all have found it."""
    ranks = sorted({part.status.rank for part in job.finders_of(finding)})
    is_partial = job.alone is None and 0 < len(ranks) < len(job.roster.ranks)
    return f" on {describe(ranks)}" if is_partial else ""
