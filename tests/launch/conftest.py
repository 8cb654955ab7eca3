import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

TDBG = str(Path(sys.executable).with_name("tdbg"))


class Workspace:
    """A folder in which programs are run, with and without tdbg."""

    def __init__(self, path):
        self.path = path
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(("TDBG", "PYTHON"))}
        self.started = []

    def write(self, name, source):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(source))
        return name

    def run(self, *command, **keywords):
        return subprocess.run(
            command,
            cwd=self.path,
            env=self.env,
            capture_output=True,
            text=True,
            timeout=120,
            **keywords,
        )

    def python(self, *arguments, **keywords):
        return self.run(sys.executable, *arguments, **keywords)

    def tdbg_run(self, *arguments, **keywords):
        return self.run(TDBG, "run", *arguments, **keywords)

    def start(self, *arguments, **keywords):
        """Start `tdbg run`, and wait until the program prints its first line."""
        process = subprocess.Popen(
            [TDBG, "run", *arguments],
            cwd=self.path,
            env=self.env,
            stdout=subprocess.PIPE,
            text=True,
            **keywords,
        )
        self.started.append(process)
        process.first_line = process.stdout.readline().strip()
        return process


@pytest.fixture
def workspace(tmp_path):
    workspace = Workspace(tmp_path)
    yield workspace
    for process in workspace.started:
        process.kill()
        process.wait()
        process.stdout.close()
