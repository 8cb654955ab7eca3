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
        self.env = {
            k: v for k, v in os.environ.items() if not k.startswith(("TDBG", "_TDBG", "PYTHON"))
        }
        self.env |= {k: v for k, v in os.environ.items() if k == "TDBG_CACHE_DIR"}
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


# Its own update spares the seconds that importing an optimizer takes.
TRAINER = """
    import torch

    def train(steps, bad_step=None, after_step=lambda step: None):
        torch.manual_seed(0)
        model = torch.nn.Linear(4, 1)
        for step in range(steps):
            scale = torch.tensor(-1.0 if step == bad_step else 1.0)
            loss = model(torch.randn(2, 4)).square().sum() * scale.sqrt()
            loss.backward()
            with torch.no_grad():
                for weight in model.parameters():
                    weight -= 0.01 * weight.grad
                    weight.grad = None
            after_step(step)
        return model.weight.tolist()
"""


@pytest.fixture
def with_trainer(workspace):
    """A workspace whose programs can `from trainer import train`."""
    workspace.write("trainer.py", TRAINER)
    workspace.env |= {"TDBG_DEBUG": "1", "OMP_NUM_THREADS": "1"}
    workspace.recording = workspace.path / "rec"
    return workspace
