"""The last word on a run, said once: by its main process, or by the launcher that waited for it."""

from __future__ import annotations

import contextlib
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from tdbg.errors import UsageError
from tdbg.notices import say
from tdbg.recording import folder, founding, signals
from tdbg.supported import any_framework

if TYPE_CHECKING:
    from tdbg.recording.status import Status


def close(recording: Path, *, quietly: bool = False) -> None:
    """Tidy up, and say how the run ended. It never raises, as the program's status must stand."""
    shutil.rmtree(folder.mailbox(recording), ignore_errors=True)
    with contextlib.suppress(OSError):
        folder.opener(recording).unlink()
    founding.list_parts(recording)
    if not quietly:
        with contextlib.suppress(Exception):
            _say_how_it_ended(recording)


def _say_how_it_ended(recording: Path) -> None:
    path = folder.shown(recording)
    if _is_unreported(recording):
        from tdbg.session.telling import print_report

        print_report(recording)
    elif folder.harm_found(recording):
        say(f"a harmful NaN or Inf was found. To see the report again: tdbg report {path}")
        _say_how_many_hits(folder.parts(recording))
    elif folder.was_stopped(recording):
        say(f"a watchpoint stopped the program. To see the report again: tdbg report {path}")
    elif parts := folder.parts(recording):
        _say_that_no_harm_was_found(recording, parts)
    elif recording.is_dir():
        say(f"nothing was captured, because no {any_framework()} op ran under tdbg.")


def _is_unreported(recording: Path) -> bool:
    """The rank that was to print the job's report may have been killed."""
    jobs = signals.stopped_jobs(recording)
    is_owed = bool(jobs) and not any(signals.told(recording, job).exists() for job in jobs)
    return is_owed and signals.claim(recording, "the report")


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
    if not _speaks_for_job(recording, statuses):
        say(f"this share of the job has ended. For all of it: tdbg report {path}")
        return
    failures = [each.failure for each in statuses if each.failure]
    has_watchpoints = any((part / folder.HITS).exists() for part in parts)
    has_more_to_say = has_watchpoints or any(each.findings for each in statuses)
    if not has_more_to_say and any(each.exchange for each in statuses):
        from tdbg.analysis.ranks import findings

        # One rank's exception is lost among the errors that it causes in the others.
        has_more_to_say = bool(failures or findings.of_recording(recording))
    if has_more_to_say or any(f.node or f.operands for f in failures):
        from tdbg.session.telling import print_report

        print_report(recording)
    elif endings == {"finished"}:
        steps = max(each.steps for each in statuses)
        extent = f"{steps:,} step{'s' * (steps != 1)}"
        ranks, world = len({each.rank for each in statuses}), max(s.world_size for s in statuses)
        extent += f" of {ranks:,} of the {world:,} ranks" * (ranks < world)
        say(f"no harmful NaN or Inf in {extent}. Recorded in {path}")
    elif endings & {"running", "abandoned"}:
        say(f"no harmful NaN or Inf in what was recorded. Recorded in {path}")
    else:
        say(f"no harmful NaN or Inf before the program stopped. Recorded in {path}")


def _speaks_for_job(recording: Path, statuses: list[Status]) -> bool:
    """Of several starts that share a recording, the last to end does."""
    if "job" not in folder.manifest(recording):
        return True
    from tdbg.control import writers

    is_running = any(each.ending == "running" for each in statuses)
    if is_running and writers.look(recording).is_active:
        return False
    return signals.claim(recording, f"the last word on {len(statuses)} parts")
