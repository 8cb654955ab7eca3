"""A training process that runs only in its turn, so that a change in the machine's speed meets all.

Each line of its input is a number of steps, and it answers with their seconds. At the end of its
input, it prints a hash of its weights. It needs Linux.
"""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path


class TurnTaker:
    def __init__(
        self, way: str, words: list[str], folder: Path, env: Mapping[str, str] | None = None
    ) -> None:
        """`words` are a script and its arguments. The way `tdbg` records it."""
        self.way = way
        self._log = (folder / f"{way}.log").open("w+")
        run = ["-m", "tdbg", "run", "--out", str(folder / "recording")] * (way == "tdbg")
        self._process = subprocess.Popen(
            [sys.executable, *run, *words],
            env={**os.environ, **(env or {})},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
        )

    def __enter__(self) -> TurnTaker:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()

    def train(self, steps: int) -> float:
        """Seconds for each."""
        assert self._process.stdin and self._process.stdout
        self._process.send_signal(signal.SIGCONT)
        print(steps, file=self._process.stdin, flush=True)
        if not (answer := self._process.stdout.readline()):
            self._fail()
        self._process.send_signal(signal.SIGSTOP)
        return float(answer) / steps

    def finish(self) -> str:
        """The hash of its weights."""
        self._process.send_signal(signal.SIGCONT)
        digest = self._process.communicate()[0]
        self._log.seek(0)
        is_recorded = self.way != "tdbg" or "no harmful NaN or Inf in" in self._log.read()
        if self._process.returncode or not is_recorded:
            self._fail()
        return digest

    def _fail(self) -> None:
        self._log.seek(0)
        sys.exit(f"{self.way} failed:\n{self._log.read()}")
