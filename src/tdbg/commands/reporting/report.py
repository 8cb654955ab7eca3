"""The verdict on a recording."""

from __future__ import annotations

import shlex
import socket
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tdbg.analysis.findings.silence import Silence
from tdbg.analysis.job import Job
from tdbg.analysis.roster import describe
from tdbg.commands.cells import counted
from tdbg.commands.reporting import roll_call
from tdbg.commands.reporting.failure import failure_data, failure_parts
from tdbg.commands.reporting.findings import finding_data, finding_parts
from tdbg.commands.reporting.harm import crossings_data, harm_parts
from tdbg.commands.source import Excerpts
from tdbg.commands.views import Headline, Paragraph, Section, ShellCommand, View, ViewPart
from tdbg.commands.watching import data as watch_data
from tdbg.commands.watching.parts import Showing, halt_in_words
from tdbg.control import writers
from tdbg.recording import folder
from tdbg.recording.part import Part
from tdbg.recording.status import Status
from tdbg.supported import any_framework

_JSON_FORMAT = 1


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
    parts = [*_main_parts(job, full), *watched, *finding_parts(job, full=full)]
    return View(_data(job), [*parts, *roll_call.parts(job, full=full), *_caveats(job)])


def _data(job: Job) -> dict[str, Any]:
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
        **({"lacks": _lacks(job)} if part and part.has_only_dumps else {}),
        "stopped": job.halt and watch_data.of_halt(job.halt),
        **watch_data.of_tallies(job.tallies),
    }


def _main_parts(job: Job, full: bool) -> Iterator[ViewPart]:
    part, steps = job.part, f"{job.steps:,} step{'' if job.steps == 1 else 's'}"
    excerpts = Excerpts(part.sources if part else {}, job.manifest["cwd"], full=full)
    if job.verdict is not None:
        yield from harm_parts(job.verdict, excerpts, full=full, has_ranks=job.roster.has_ranks)
    elif job.status == "nonfinite":
        yield Headline(_unexplained(job), "bad")
    elif job.halt is not None:
        yield Headline(f"stopped by {halt_in_words(job.halt)}", "warn")
    elif part is not None and part.status.failure is not None:
        yield from failure_parts(part, part.status.failure, excerpts, full=full)
    elif job.status == "error":
        yield Headline(f"a process of the program failed; no harmful NaN or Inf in {steps}", "warn")
    elif job.status == "ok":
        yield _unharmed(job, steps)
    elif part is not None and part.has_only_dumps and not job.can_tell:
        yield Headline(f"cannot tell whether there is NaN or Inf in the {steps} dumped", "warn")
    elif part is None and folder.is_of_listener(job.manifest):
        yield Headline("no client has sent a run", "warn")
    elif part is None or (not job.steps and part.status.ending == "finished" and not part.damage):
        yield Headline(f"nothing was captured: no {any_framework()} op has run", "warn")
    elif (seen := writers.look(job.path)).ranks_here or seen.is_listening:
        yield _unharmed(job, f"{steps} so far")
    else:
        text = f"no harmful NaN or Inf in the {steps} recorded; {_why_incomplete(job)}"
        yield Headline(text, "warn")


def _unexplained(job: Job) -> str:
    parts = (part for part in job.parts if part.found_harm)
    where = describe([job.roster.name_of(part) for part in parts])
    return f"a harmful NaN or Inf was found on {where}, but the record of it is damaged"


def _unharmed(job: Job, steps: str) -> Headline:
    count = sum(f.severity == "warning" and not f.caused_by for f in job.findings)
    counts = {"warning": count, "watchpoint hit": sum(each.hits for each in job.tallies)}
    but = " and ".join(counted(number, noun) for noun, number in counts.items() if number)
    steps = f"the dumps of {steps}" if job.part and job.part.has_only_dumps else steps
    text = f"no harmful NaN or Inf in {steps}{f', but {but}' if but else ''}"
    return Headline(text, "warn" if but else "good")


def _why_incomplete(job: Job) -> str:
    if gaps := roll_call.gaps(job):
        return gaps
    unfinished = [part for part in job.parts if part.status.ending != "finished"]
    if not unfinished or (unfinished[0].damage and not unfinished[0].status.host):
        return "the recording is damaged"
    why = _why_unfinished(job, unfinished[0].status)
    if not job.roster.has_ranks or len(unfinished) == len(job.parts):
        return why
    return f"on {describe([job.roster.name_of(part) for part in unfinished])}, {why}"


def _why_unfinished(job: Job, status: Status) -> str:
    if status.ending == "abandoned":
        return status.reason if job.dump_version else f"recording stopped early: {status.reason}"
    if status.ending == "stopped":
        return "a watchpoint stopped the program"
    if status.replaying is not None:
        step = status.replaying
        return (
            f"NaN or Inf showed in step {step}, whose replay has not ended. If that was killed, "
            f"run again with --steps {step}:{step + 1}"
        )
    if status.ending == "interrupted":
        return "the program was interrupted"
    if status.host == socket.gethostname():
        return "the program was killed, or crashed"
    return "the program is still running, or was killed"


def _caveats(job: Job) -> Iterator[ViewPart]:
    texts = [] if job.roster.is_several else roll_call.damage(job)
    if job.part is not None:
        texts += _budgets(job.part)
    if job.verdict is None:  # Or they are among its notes.
        texts = [*_lacks(job), *texts]
    if texts:
        yield Section("Note", [Paragraph(text) for text in texts])


def _lacks(job: Job) -> list[str]:
    part = job.part
    if part is None or part.dumped is None or not part.has_only_dumps:
        return []
    return list(part.dumped.lacks(is_harmed=part.harm is not None))


def _budgets(part: Part) -> Iterator[str]:
    if part.status.over_memory:
        yield (
            "Not all that replay needs fitted in --max-memory, so some tensors cannot be "
            "recomputed."
        )
    if part.status.over_disk and part.has_only_dumps:
        yield "Not all dumps fitted in --max-disk."
    elif part.status.over_disk:
        yield "Not all values fitted in --max-disk, so some tensors cannot be recomputed."


def _next(job: Job, full: bool) -> Iterator[ViewPart]:
    path, links = folder.shown(job.path), list[ViewPart]()
    if job.status in ("nonfinite", "error") and not full:
        purpose = "the whole path and stack" if job.verdict else "the whole stack"
        rank = f" --rank {job.roster.name_of(job.alone)}" if job.alone else ""
        links.append(ShellCommand(f"tdbg report {shlex.quote(path)}{rank} --full", purpose))
    if job.status in ("nonfinite", "error") and job.steps:
        links.append(
            ShellCommand(f"tdbg open {shlex.quote(path)}", "its tensors, graph and source")
        )
        links.append(ShellCommand(f"tdbg web {shlex.quote(path)}", "the same in a browser"))
    if job.dump_version and job.steps and not links:
        links.append(ShellCommand(f"tdbg open {shlex.quote(path)}", "its tensors and graph"))
    if job.findings and not links:
        line = f"tdbg open {shlex.quote(path)} -c findings"
        links.append(ShellCommand(line, "each finding in full, and where to look"))
    if any(tally.hits for tally in job.tallies):
        links.append(ShellCommand(f"tdbg open {shlex.quote(path)} -c hits", "all that hit"))
    if job.roster.has_ranks and job.steps and (links or job.status != "ok"):
        links.append(ShellCommand(f"tdbg open {shlex.quote(path)} -c ranks", "the ranks by steps"))
    if links:
        yield Section("Next", links)
