"""The verdict in one line, on a run that has neither an origin nor an exception to show."""

from __future__ import annotations

import socket

from tdbg.analysis.job import Job
from tdbg.analysis.roster import describe
from tdbg.commands.cells import counted
from tdbg.commands.reporting import roll_call
from tdbg.commands.reporting.basis import Basis
from tdbg.commands.views import Headline
from tdbg.commands.watching.parts import halt_in_words
from tdbg.control import writers
from tdbg.recording import folder
from tdbg.recording.status import LISTENER, Status
from tdbg.supported import any_framework


def headline(job: Job, basis: Basis) -> Headline:
    part, steps = job.part, counted(job.steps, "step")
    if job.status == "nonfinite":
        return Headline(_unexplained(job), "bad")
    if job.halt is not None:
        text = f"stopped by {halt_in_words(job.halt)}"
    elif job.status == "error":
        text = f"a process of the program failed; no harmful NaN or Inf in {steps}"
    elif job.status == "ok":
        return _unharmed(job, basis.searched)
    elif basis.doubt:
        text = basis.doubt
    elif part is None and folder.is_of_listener(job.manifest):
        text = "no client has sent a run"
    elif part is None or (not job.steps and part.status.ending == "finished" and not part.damage):
        text = f"nothing was captured: no {any_framework()} op has run"
    elif (seen := writers.look(job.path)).ranks_here or seen.is_listening:
        return _unharmed(job, f"{basis.searched} so far")
    else:
        text = f"no harmful NaN or Inf in the {steps} recorded; {_why_incomplete(job, basis)}"
    return Headline(text, "warn")


def _unexplained(job: Job) -> str:
    parts = (part for part in job.parts if part.found_harm)
    where = describe([job.roster.name_of(part) for part in parts])
    return f"a harmful NaN or Inf was found on {where}, but the record of it is damaged"


def _unharmed(job: Job, searched: str) -> Headline:
    count = sum(f.severity == "warning" and not f.caused_by for f in job.findings)
    counts = {"warning": count, "watchpoint hit": sum(each.hits for each in job.tallies)}
    but = " and ".join(counted(number, noun) for noun, number in counts.items() if number)
    text = f"no harmful NaN or Inf in {searched}{f', but {but}' if but else ''}"
    return Headline(text, "warn" if but else "good")


def _why_incomplete(job: Job, basis: Basis) -> str:
    if gaps := roll_call.gaps(job):
        return gaps
    unfinished = [part for part in job.parts if part.status.ending != "finished"]
    if not unfinished or (unfinished[0].damage and not unfinished[0].status.host):
        return "the recording is damaged"
    why = _why_unfinished(unfinished[0].status, basis)
    if not job.roster.has_ranks or len(unfinished) == len(job.parts):
        return why
    return f"on {describe([job.roster.name_of(part) for part in unfinished])}, {why}"


def _why_unfinished(status: Status, basis: Basis) -> str:
    if status.ending == "abandoned":
        return basis.cut_short + status.reason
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
    if status.engine == LISTENER:
        return "the listener is still running, or was killed"
    if status.host == socket.gethostname():
        return "the program was killed, or crashed"
    return "the program is still running, or was killed"
