"""`tdbg open`."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from tdbg.cli import prompting
from tdbg.cli.arguments import Parser, add_recording_argument, recording
from tdbg.errors import USAGE_STATUS
from tdbg.notices import say

SUMMARY = "inspect a recording at a prompt"

_MOST_FAULTS = 20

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
    usage = "tdbg open [REC] [-c COMMAND]... [--json] [--plain] [--rank N]"
    parser = Parser("tdbg open", usage, _DESCRIPTION, _EPILOG)
    add_recording_argument(parser)
    prompting.add_options(parser)
    prompting.add_rank_option(parser)
    given = parser.parse(arguments)
    path = recording(given)

    from tdbg.commands.reporting import roll_call
    from tdbg.ui.shell import Shell

    shell = Shell(path, given.rank)
    if not prompting.is_typed(given):  # A prompt begins with the report, which has these.
        shell.cursor.job.roster.damaged()
        for damage in roll_call.damage(shell.cursor.job)[:_MOST_FAULTS]:
            say(damage)
    return 0 if prompting.run(shell, given, sys.stdout) else USAGE_STATUS
