"""The last word on a run, said once: by its main process, or by the launcher that waited for it."""

from __future__ import annotations

import contextlib
import shutil
from pathlib import Path

from tdbg.errors import UsageError
from tdbg.notices import say
from tdbg.recording import folder, signals
from tdbg.session.ranks import joining
from tdbg.supported import any_framework


def close(recording: Path, *, quietly: bool = False, has_failed: bool = False) -> None:
    """Tidy up, and say how the run ended. It never raises, as the program's status must stand."""
    if joining.is_guest(recording):
        with contextlib.suppress(OSError):
            joining.leave(recording)
        if not quietly:
            with contextlib.suppress(Exception):
                _say_as_guest(recording)
        return
    if not (quietly or has_failed):  # A rank that has failed may be what the others wait for.
        joining.wait_for_guests(recording)
    shutil.rmtree(folder.mailbox(recording), ignore_errors=True)
    with contextlib.suppress(OSError):
        folder.opener(recording).unlink()
    if not quietly:
        with contextlib.suppress(Exception):
            _say_how_it_ended(recording)


def _say_as_guest(recording: Path) -> None:
    """The launcher that made the recording speaks for the job."""
    found = "a harmful NaN or Inf was found. " * folder.harm_found(recording)
    say(
        f"{found}{'For' if found else 'for'} the job's report: tdbg report {folder.shown(recording)}"
    )


def _say_how_it_ended(recording: Path) -> None:
    path = folder.shown(recording)
    if signals.has_alarm(recording) and not signals.told(recording).exists():
        from tdbg.session.telling import print_report

        print_report(recording)  # The rank that was to print it has been killed.
    elif folder.harm_found(recording):
        say(f"a harmful NaN or Inf was found. To see the report again: tdbg report {path}")
        _say_how_many_hits(folder.parts(recording))
    elif folder.was_stopped(recording):
        say(f"a watchpoint stopped the program. To see the report again: tdbg report {path}")
    elif parts := folder.parts(recording):
        _say_that_no_harm_was_found(recording, parts)
    elif recording.is_dir():
        say(f"nothing was captured, because no {any_framework()} op ran under tdbg.")


def _say_how_many_hits(parts: list[Path]) -> None:
    """A program that kept going has had hits since its report was printed."""
    for path in filter(Path.exists, (part / folder.HITS for part in parts)):
        from tdbg.recording import hits
        from tdbg.watching.telling import counts

        for tally in (tally for tally in hits.read(path) if tally.hits):
            say(f"watchpoint {tally.number}: {counts(tally)}.")


def _say_that_no_harm_was_found(recording: Path, parts: list[Path]) -> None:
    from tdbg.recording import status  # It needs NumPy, which a run with no part never loads.

    statuses = []
    for part in parts:
        with contextlib.suppress(OSError, UsageError):
            statuses.append(status.read_status(part / folder.STATUS))
    endings, path = {each.ending for each in statuses}, folder.shown(recording)
    if endings <= {"abandoned"}:  # Its warning has said it all.
        return
    failures = [each.failure for each in statuses if each.failure]
    has_watchpoints = any((part / folder.HITS).exists() for part in parts)
    has_more_to_say = has_watchpoints or any(each.findings for each in statuses)
    if not has_more_to_say and any(each.exchange for each in statuses):
        from tdbg.analysis.ranks import findings
        from tdbg.recording.part import Part

        has_more_to_say = bool(findings.of_job([Part(part) for part in parts]))
    if has_more_to_say or any(f.node or f.operands for f in failures):
        from tdbg.session.telling import print_report

        print_report(recording)
    elif endings == {"finished"}:
        steps = max(each.steps for each in statuses)
        say(f"no harmful NaN or Inf in {steps:,} step{'s' * (steps != 1)}. Recorded in {path}")
    elif endings & {"running", "abandoned"}:
        say(f"no harmful NaN or Inf in what was recorded. Recorded in {path}")
    else:
        say(f"no harmful NaN or Inf before the program stopped. Recorded in {path}")
