"""What the recording process prints on standard error about a harm, or a failure of ours."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import time
import traceback
from pathlib import Path
from typing import TYPE_CHECKING

from tdbg import notices
from tdbg.model.hits import Halt
from tdbg.model.location import user_frame
from tdbg.model.outcome import Harmed
from tdbg.notices import say
from tdbg.recording import folder, signals
from tdbg.session.aftermath import HarmSaving
from tdbg.session.ranks import reporting

if TYPE_CHECKING:
    from tdbg.analysis.verdict import Origin

_WAIT_FOR_VERDICTS_SECONDS = 10


def tell_of_harm(recording: Path, saving: HarmSaving, job: str | None, *, stops: bool) -> str:
    """Print the run's one report, or else a line. Returns a sentence for the exception.

    In a job, the ranks that do not print it say nothing.
    """
    verdict = saving.verdict
    line = _in_one_line(saving.harm, verdict.origin if verdict and not verdict.arrival else None)
    headline, error = _tell(recording, job, line, has_report=saving.has_report, stops=stops)
    _tell_of_gap("harm", saving.error or error)
    return f"{headline}. See `tdbg report {folder.shown(recording)}`."


def tell_of_halt(recording: Path, halt: Halt, error: Exception | None, job: str | None) -> str:
    """As `tell_of_harm`. `error` is what went wrong while saving."""
    from tdbg.watching.telling import in_one_line

    line = f"stopped: {in_one_line(halt.watchpoint, halt.hit)}"
    _, failure = _tell(recording, job, line, has_report=error is None, stops=True)
    _tell_of_gap("stop", error or failure)
    return f"{line}. See `tdbg report {folder.shown(recording)}`."


def print_report(recording: Path) -> str:
    """Print the report, and return its headline."""
    # These are slow to import, and most runs print only one line.
    from tdbg.commands.reporting.report import report
    from tdbg.commands.views import Headline
    from tdbg.ui import plain

    view = report(recording)
    with contextlib.suppress(OSError, ValueError, AttributeError):
        sys.stdout.flush()
    # A notebook shows only `sys.stderr`, but a test runner would swallow it.
    stream = sys.stderr if "ipykernel" in sys.modules else sys.__stderr__
    if notices.audience is not None:
        notices.audience.see(view)
    elif stream is not None and not stream.closed:
        with contextlib.suppress(OSError):
            stream.write("\n")
            plain.show(view, stream)
    return next(part.text for part in view.parts if isinstance(part, Headline))


@functools.cache
def tell_of_python_engine(why: str) -> None:
    """Once for a process, however many recordings it makes."""
    say(f"using the Python engine, and not the native one: {why}.")


def reason(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"it cannot be written ({error.strerror})"
    if isinstance(error, MemoryError):
        return "the process is out of memory"
    return f"a bug in tdbg ({type(error).__name__}: {error}); TDBG_DEBUG=1 shows where"


def show_where(error: Exception) -> None:
    if os.environ.get("TDBG_DEBUG"):
        with contextlib.suppress(Exception):
            traceback.print_exception(error)


def _tell(
    recording: Path, job: str | None, line: str, *, has_report: bool, stops: bool
) -> tuple[str, Exception | None]:
    """Gives the headline. Each launch has a speaker, though only the first gets a full report."""
    headline, error = None, None
    if job is not None and has_report and not signals.claim(recording, f"{job} stops: {stops}"):
        headline = line if not stops or reporting.wait_for_report(recording, job) else None
    else:
        try:
            is_first = has_report and signals.claim(recording, "the first report")
            if job is not None:
                reporting.wait_for_ranks(recording, job, is_stopping=stops)
            if is_first:
                _wait_for_verdicts(recording)
                headline = print_report(recording)
        except Exception as failure:
            error = failure
    if headline is None:
        say(f"{line}.")
    if job is not None and stops:
        signals.give(signals.told(recording, job))
    return headline or line, error


def _tell_of_gap(what: str, error: Exception | None) -> None:
    if error is not None:
        say(f"the record of this {what} is not complete: {reason(error)}.")
        show_where(error)


def _wait_for_verdicts(recording: Path) -> None:
    """Processes meet harm together, and the report may be about another's."""
    deadline = time.monotonic() + _WAIT_FOR_VERDICTS_SECONDS
    while folder.harm_is_unexplained(recording) and time.monotonic() < deadline:
        time.sleep(0.05)


def _in_one_line(harm: Harmed, origin: Origin | None) -> str:
    text = f"process {os.getpid()} found a harmful NaN or Inf in step {harm.step}"
    if origin is not None:
        place = f" at {origin.file}:{origin.line}" if origin.file else ""
        return f"{text}, born in step {origin.step} in {origin.node}{place}"
    frame = user_frame(harm.stack)
    text += f", in {harm.name}" if harm.name else ""
    return f"{text}, seen at {frame.file}:{frame.line}" if frame else text
