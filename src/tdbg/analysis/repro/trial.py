"""Runs a reproduction once, as its reader would."""

from __future__ import annotations

import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from tdbg.environment import unrecorded
from tdbg.model.sketch import Script

_SECONDS = 120


class Trial(NamedTuple):
    """`shortfall` says why the run did not show the fault. It is empty if it did."""

    output: str
    shortfall: str


def run(script: Script, data_suffix: str) -> Trial:
    with tempfile.TemporaryDirectory(prefix="tdbg-repro-") as folder:
        path = Path(folder, "repro.py")
        path.write_text(script.code, encoding="utf-8")
        path.with_suffix(data_suffix).write_bytes(script.data)
        try:
            done = subprocess.run(
                [sys.executable, path],
                env=unrecorded(),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return Trial("", f"it did not end within {_SECONDS} seconds")
    if done.returncode:
        errors = re.findall(r"^\w+(?:Error|Exception)\b.*", done.stderr, re.MULTILINE)
        return Trial(done.stdout, f"it failed with {(errors or [f'status {done.returncode}'])[-1]}")
    is_shown = re.search(script.expected, done.stdout, re.MULTILINE)
    return Trial(done.stdout, "" if is_shown else "it ran, and gave another result than the run")
