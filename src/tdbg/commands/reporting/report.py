"""The verdict on a recording, put together from its parts. It needs no prompt."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tdbg.analysis.findings.silence import Silence
from tdbg.analysis.job import Job
from tdbg.commands.reporting import roll_call
from tdbg.commands.reporting.basis import Basis, basis_of
from tdbg.commands.reporting.failure import failure_data, failure_parts
from tdbg.commands.reporting.findings import finding_data, finding_parts
from tdbg.commands.reporting.harm import crossings_data, harm_parts
from tdbg.commands.reporting.headline import headline
from tdbg.commands.source import Excerpts
from tdbg.commands.views import Paragraph, Section, ShellCommand, View, ViewPart
from tdbg.commands.watching import data as watch_data
from tdbg.commands.watching.parts import Showing
from tdbg.recording import folder

_JSON_FORMAT = 1
_OVER_MEMORY = (
    "Not all that replay needs fitted in --max-memory, so some tensors cannot be recomputed."
)


def report(
    path: Path, *, full: bool = False, silence: Sequence[str] = (), rank: str | None = None
) -> View:
    """For the user's own shell."""
    job = Job(path).of_rank(rank)
    job.findings = Silence(silence).apply(job.findings)
    view = verdict_view(job, full=full)
    return View(view.data, [*view.parts, *_next(job, full)])


def verdict_view(job: Job, *, full: bool) -> View:
    if full and job.alone is None:
        job.roster.damaged(thoroughly=True)
    watched = Showing(job).in_report(job.tallies, job.halt, full=full) if job.tallies else ()
    basis = basis_of(job)
    parts = [*_main_parts(job, basis, full), *watched, *finding_parts(job, full=full)]
    parts += [*roll_call.parts(job, full=full), *_caveats(job, basis)]
    return View(_data(job, basis), parts)


def _data(job: Job, basis: Basis) -> dict[str, Any]:
    verdict, part = job.verdict, job.part
    harm = job.first.harm if job.first else None
    return {
        "format": _JSON_FORMAT,
        "status": job.status,
        "steps": job.steps,
        "origin": verdict and asdict(verdict.origin),
        "findings": [finding_data(finding) for finding in job.findings],
        "harm": harm and {"kind": harm.kind, "step": harm.step, "damaged": harm.damaged},
        **crossings_data(verdict),
        "advice": verdict.advice if verdict else [],
        "error": part and failure_data(part),
        "damage": roll_call.damage(job),
        **roll_call.data(job),
        "lacks": list(basis.lacks),
        "stopped": job.halt and watch_data.of_halt(job.halt),
        **watch_data.of_tallies(job.tallies),
    }


def _main_parts(job: Job, basis: Basis, full: bool) -> Iterable[ViewPart]:
    part = job.part
    excerpts = Excerpts(part.sources if part else {}, job.manifest["cwd"], full=full)
    if job.verdict is not None:
        return harm_parts(job.verdict, excerpts, full=full, has_ranks=job.roster.has_ranks)
    is_error = job.status != "nonfinite" and job.halt is None
    if is_error and part is not None and part.status.failure is not None:
        return failure_parts(part, part.status.failure, excerpts, full=full)
    return [headline(job, basis)]


def _caveats(job: Job, basis: Basis) -> Iterator[ViewPart]:
    texts = list(basis.lacks) if job.verdict is None else []  # Or they are among its notes.
    texts += [] if job.roster.is_several else roll_call.damage(job)
    if job.part is not None:
        texts += [_OVER_MEMORY] if job.part.status.over_memory else []
        texts += [basis.over_disk] if job.part.status.over_disk else []
    if texts:
        yield Section("Note", [Paragraph(text) for text in texts])


def _next(job: Job, full: bool) -> Iterator[ViewPart]:
    path, links = shlex.quote(folder.shown(job.path)), list[ViewPart]()
    has_fault, opening = job.status in ("nonfinite", "error"), f"tdbg open {path}"
    if has_fault and not full:
        purpose = "the whole path and stack" if job.verdict else "the whole stack"
        rank = f" --rank {job.roster.name_of(job.alone)}" if job.alone else ""
        links.append(ShellCommand(f"tdbg report {path}{rank} --full", purpose))
    if has_fault and job.steps:
        links.append(ShellCommand(opening, "its tensors, graph and source"))
        links.append(ShellCommand(f"tdbg web {path}", "the same in a browser"))
    if job.dump_version and job.steps and not links:
        links.append(ShellCommand(opening, "its tensors and graph"))
    if job.findings and not links:
        purpose = "each finding in full, and where to look"
        links.append(ShellCommand(f"{opening} -c findings", purpose))
    if any(tally.hits for tally in job.tallies):
        links.append(ShellCommand(f"{opening} -c hits", "all that hit"))
    if job.roster.has_ranks and job.steps and (links or job.status != "ok"):
        links.append(ShellCommand(f"{opening} -c ranks", "the ranks by steps"))
    if links:
        yield Section("Next", links)
