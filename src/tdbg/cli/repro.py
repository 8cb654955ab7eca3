"""`tdbg repro`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from tdbg.cli import prompting
from tdbg.cli.arguments import Parser, add_recording_argument, recording
from tdbg.errors import UsageError
from tdbg.notices import say, show
from tdbg.recording import folder

SUMMARY = "write a short script that shows the fault without tdbg"

_NOT_REPRODUCED = 1

_DESCRIPTION = """\
Write a short script of the few ops from good values to the fault, with its
data beside it. It needs only the framework. It is run once, and the status
is 1 if it did not show the fault."""

_EPILOG = """\
examples:
  tdbg repro -o bug.py         from the latest recording; the data goes in bug.pt
  tdbg repro runs/a -o bug.py"""


def main(arguments: Sequence[str]) -> int:
    parser = Parser("tdbg repro", "tdbg repro [REC] -o FILE.py [--rank N]", _DESCRIPTION, _EPILOG)
    add_recording_argument(parser)
    parser.add_argument("-o", "--out", metavar="FILE.py", help="the script to write")
    prompting.add_rank_option(parser, "reproduce the fault as this rank met it")
    given = parser.parse(arguments)
    if not given.out:
        parser.error("name the script to write, as in `-o bug.py`")
    return _reproduce(recording(given), Path(given.out), given.rank)


def _reproduce(path: Path, out: Path, rank: str | None) -> int:
    from tdbg.analysis.job import Job
    from tdbg.analysis.repro.files import Destination
    from tdbg.analysis.repro.reproduce import Reproducer

    job = Job(path).of_rank(rank)
    if rank is not None and job.status not in ("nonfinite", "error"):
        raise UsageError(f"rank {rank} has no harm and no error, so nothing to reproduce.")
    if job.status == "nonfinite" and job.verdict is None:
        raise UsageError(f"{folder.shown(path)} found harm, but its record of it is damaged.")
    reproducer = Reproducer(job)
    destination = Destination(out, reproducer.speller.DATA_SUFFIX, reproducer.framework)
    script, trial, caveat = reproducer.best()
    destination.write(script)
    files = f"{out} and {destination.data}" if script.data else str(out)
    if trial.shortfall:
        say(f"wrote {files}, but the script does not show the fault: {trial.shortfall}.")
        return _NOT_REPRODUCED
    output = [f"  {line}" for line in trial.output.splitlines()]
    for line in filter(None, [f"Wrote {files}. The script was run, and printed:", *output, caveat]):
        show(line)
    return 0
