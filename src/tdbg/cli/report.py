"""`tdbg report`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

from tdbg.cli.arguments import (
    Parser,
    add_recording_argument,
    add_silence_option,
    recording,
    silenced,
)
from tdbg.notices import say

SUMMARY = "show the verdict on a recording"

_DESCRIPTION = """\
Show the verdict on a recording: how the run ended and, if a harmful NaN or Inf
was found, where it was born and why. The run may still be going."""

_EPILOG = """\
examples:
  tdbg report                  the latest recording
  tdbg report runs/a --full
  tdbg report runs/a --json
  tdbg report runs/a --html report.html"""


def main(arguments: Sequence[str]) -> int:
    parser = Parser(
        "tdbg report",
        "tdbg report [REC] [--json] [--html FILE] [--full] [--silence WHAT] [--rank N]",
        _DESCRIPTION,
        _EPILOG,
    )
    add_recording_argument(parser)
    parser.add_argument("--json", action="store_true", help="print JSON, for scripts")
    parser.add_argument(
        "--html",
        metavar="FILE",
        help="write a page that needs no server, to attach to a bug report",
    )
    parser.add_argument(
        "--full",
        action="store_true",
        help="show library frames, and the whole path from origin to harm",
    )
    add_silence_option(parser)
    parser.add_argument("--rank", metavar="N", help="show only what this rank found by itself")
    given = parser.parse(arguments)
    path, silence = recording(given), silenced(given.silence)

    from tdbg.commands.reporting.report import report

    if given.json:
        from tdbg.ui.json import show
    else:
        from tdbg.ui.plain import show
    view = report(path, full=given.full, silence=silence, rank=given.rank)
    if given.html is not None:
        _write_page(path, given.html, silence, given.rank)
    if given.html is None or given.json:
        show(view, sys.stdout)
    return 0


def _write_page(path: Path, name: str, silence: Sequence[str], rank: str | None) -> None:
    from tdbg.analysis.findings.silence import Silence
    from tdbg.analysis.job import Job
    from tdbg.commands import builtin, files
    from tdbg.commands.cursor import Cursor
    from tdbg.ui.web.single_file import page

    cursor = Cursor(Job(path).of_rank(rank), builtin.registry())
    cursor.job.findings = Silence(silence).apply(cursor.job.findings)
    content = page(cursor).encode(errors="replace")
    with files.writing(cursor, name) as file:
        file.write(content)
    say(f"wrote {name}. It holds lines of the source, and some values of the tensors.")
