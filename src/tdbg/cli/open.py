"""`tdbg open`."""

from __future__ import annotations

import io
import sys
from collections.abc import Iterable, Sequence

from tdbg.cli.arguments import Parser, add_recording_argument, recording
from tdbg.errors import USAGE_STATUS
from tdbg.notices import say

SUMMARY = "inspect a recording at a prompt"

_DESCRIPTION = """\
Inspect a recording: list its tensors, print their values, walk the graph and
read the source. It opens at the origin's step, or else at the last.

With -c, or with commands piped in, it runs them and exits. The exit status is
then 2 if any of them failed. `tdbg open -c help` lists the commands."""

_EPILOG = """\
examples:
  tdbg open                                 the latest recording, in the terminal UI
  tdbg open runs/a -c "lt -f has_inf_or_nan"
  tdbg open runs/a -c "pt -a head.weight" --json"""


def main(arguments: Sequence[str]) -> int:
    usage = "tdbg open [REC] [-c COMMAND]... [--json] [--plain]"
    parser = Parser("tdbg open", usage, _DESCRIPTION, _EPILOG)
    add_recording_argument(parser)
    parser.add_argument(
        "-c",
        "--command",
        dest="commands",
        action="append",
        metavar="COMMAND",
        help="run this command; may be repeated",
    )
    parser.add_argument("--json", action="store_true", help="print a line of JSON per command")
    parser.add_argument("--plain", action="store_true", help="use a plain prompt, not the UI")
    given = parser.parse(arguments)
    path = recording(given)

    from tdbg.ui import batch
    from tdbg.ui.shell import Shell

    shell = Shell(path)
    is_typed = sys.stdin is not None and sys.stdin.isatty()
    if given.commands is None and is_typed and not given.json:
        from tdbg.ui import interactive

        interactive.run(shell, is_plain=given.plain)
        return 0
    for problem in shell.cursor.saved_settings[1]:
        say(problem)
    is_ok = batch.run(shell, given.commands or _piped(), sys.stdout, as_json=given.json)
    return 0 if is_ok else USAGE_STATUS


def _piped() -> Iterable[str]:
    if sys.stdin is None:
        return ()
    text = io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig", "replace")
    return (line.strip() for line in text)
