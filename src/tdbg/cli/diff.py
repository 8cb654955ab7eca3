"""`tdbg diff`."""

from __future__ import annotations

import atexit
import gc
import sys
from collections.abc import Sequence

from tdbg.cli.arguments import Parser
from tdbg.recording import folder

SUMMARY = "show where two runs first part, and why"

_DESCRIPTION = """\
Pair the ops of two recordings, and name the first whose inputs agree and whose
outputs do not. Ops that lead to neither the loss nor the weights are left out.
The answer is exact if both were recorded with --hash, and otherwise says how
sure it is."""

_EPILOG = """\
exit status:
  0 if they are the same, 1 if they differ, 2 if they cannot be compared

examples:
  tdbg diff runs/good runs/bad
  tdbg diff runs/cpu runs/gpu --rtol 1e-4 --atol 1e-6
  tdbg open runs/bad -c 'diff runs/good'     in the prompt, its names are links
  tdbg web runs/bad --against runs/good      the same in a browser"""


def main(arguments: Sequence[str]) -> int:
    usage = "tdbg diff A B [--json] [--rtol R] [--atol A] [--all]"
    parser = Parser("tdbg diff", usage, _DESCRIPTION, _EPILOG)
    parser.add_argument("a", metavar="A", help="a recording's folder, or a dump of tfdbg")
    parser.add_argument("b", metavar="B", help="another, such as that of the run that went wrong")
    parser.add_argument("--json", action="store_true", help="print JSON, for scripts")
    for option, kind in (("--rtol", "a relative"), ("--atol", "an absolute")):
        parser.add_argument(
            option,
            type=float,
            default=0.0,
            metavar=option[2].upper(),
            help=f"{kind} difference that counts as none (default: 0)",
        )
    parser.add_argument(
        "--all", action="store_true", help="list the whole step side by side, and rank all its ops"
    )
    given = parser.parse(arguments)
    a, b = folder.named(given.a), folder.named(given.b)
    for path in (a, b):
        folder.manifest(path)  # Refuse a wrong folder before the slow imports.

    from tdbg.analysis.job import Job
    from tdbg.commands.diff.view import of_runs

    if given.json:
        from tdbg.ui.json import show
    else:
        from tdbg.ui.plain import show
    view = of_runs(a, Job(b), given.rtol, given.atol, is_whole=given.all)
    atexit.register(gc.freeze)  # Freeing two long steps takes as long as reading them.
    show(view, sys.stdout)
    return 0 if view.data["same"] else 1
