"""`tdbg demo`."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Sequence
from pathlib import Path

from tdbg.cli.arguments import Parser, add_out_option
from tdbg.errors import HARM_STATUS, UsageError
from tdbg.launch import child
from tdbg.notices import say

SUMMARY = "find the fault in a small model that comes with tdbg"

_MODEL = Path(__file__).with_name("demo_model.py")

_DESCRIPTION = """\
Train a small PyTorch model whose loss turns NaN after some steps, under
`tdbg run`, and show the report. The exit status is 0 if the fault is found."""

_EPILOG = """\
examples:
  tdbg demo
  tdbg demo --out runs/demo"""


def main(arguments: Sequence[str]) -> int:
    parser = Parser("tdbg demo", "tdbg demo [--out REC]", _DESCRIPTION, _EPILOG)
    add_out_option(parser)
    out = parser.parse(arguments).out
    if importlib.util.find_spec("torch") is None:
        raise UsageError("the demo needs PyTorch. Install it with `pip install torch`.")
    options = ["--no-settings", *([] if out is None else [f"--out={out}"])]
    returncode = child.run([sys.executable, "-m", "tdbg", "run", *options, str(_MODEL)])
    if returncode == HARM_STATUS:
        return 0
    if returncode == 0:
        say("the demo ran to its end, and its fault was not found.")
        return 1
    return child.mirror(returncode)
