"""Real programs under a real prompt, each in a process of its own."""

import json
import os
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import pytest

PATIENCE = 120  # seconds; only a failing test waits that long

# It prints its losses and its last weights, so that two runs can be compared.
TRAINING = """
import json, sys, torch
torch.manual_seed(0)

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = torch.nn.Linear(3, 4), torch.nn.Linear(4, 1)

    def forward(self, x):
        hidden = torch.nn.functional.dropout(self.body(x).tanh(), 0.2)  # hidden
        {forward}
        return self.head(hidden)  # head

data = torch.randn(40, 3) * 2
model, losses = Net(), []
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
try:
    for step in range({steps}):
        x = data[step % 10 * 4 :][:4] * 0.5
        loss = model(x).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        {after}
finally:
    weights = {{name: weight.tolist() for name, weight in model.named_parameters()}}
    print("result", json.dumps({{"losses": losses, "data": data.tolist(), **weights}}))
"""


class Prompt:
    """A `tdbg` process that takes commands on its standard input."""

    def __init__(self, python, *arguments, folder):
        self.stderr_path, self.printed = folder / f"stderr{time.monotonic_ns()}", []
        with self.stderr_path.open("w") as stderr:
            self.process = subprocess.Popen(
                [*python, "-m", "tdbg", *map(str, arguments)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                text=True,
                cwd=folder,
                env=os.environ | {"TDBG_DEBUG": "1"},
            )

    def send(self, line):
        self.process.stdin.write(f"{line}\n")
        self.process.stdin.flush()

    def reply(self, line):
        self.send(line)
        for text in self.process.stdout:
            # A program that runs on may be in the midst of a line.
            printed, start, rest = text.partition('{"command"')
            self.printed.append(printed)
            if start:
                return json.loads(start + rest)
        raise AssertionError(f"no reply to {line}: {self.stderr}")

    def __call__(self, line):
        reply = self.reply(line)
        assert reply["ok"], reply["error"]
        return reply["data"]

    def error(self, line):
        reply = self.reply(line)
        assert not reply["ok"], reply
        return reply["error"]

    def finish(self):
        """Leaves the prompt, and gives what the program printed as its result."""
        self.process.stdin.close()
        self.printed += self.process.stdout
        self.status = self.process.wait(PATIENCE)
        assert "recording stopped" not in self.stderr
        results = [text for text in self.printed if text.startswith("result ")]
        return json.loads(results[0].removeprefix("result ")) if results else None

    @property
    def stderr(self):
        return self.stderr_path.read_text()


@pytest.fixture
def training(tmp_path):
    def write(steps=6, forward="pass", after="pass", name="train.py"):
        (tmp_path / name).write_text(TRAINING.format(steps=steps, forward=forward, after=after))
        return tmp_path / name

    return write


@pytest.fixture
def plain_result(capsys):
    """What a program prints with no tdbg."""

    def run(script):
        exec(compile(script.read_text(), str(script), "exec"), {"__name__": "__main__"})
        return json.loads(capsys.readouterr().out.rpartition("result ")[2])

    return run


@pytest.fixture(scope="session")
def warm_python():
    """The words that start it. Importing PyTorch and its optimizers would take most of a test."""
    script = Path(__file__).with_name("warm.py")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(
            [sys.executable, script, address := f"{folder}/socket"], **pipes
        ) as server,
    ):
        assert server.stdout.readline()
        yield [sys.executable, "-S", str(script), address]


@pytest.fixture
def start(tmp_path, warm_python):
    """`tdbg run` becomes the program, so it gets a Python of its own."""
    started = []

    def start_tdbg(command, *arguments):
        python = [sys.executable] if command == "run" else warm_python
        started.append(Prompt(python, command, *arguments, folder=tmp_path))
        return started[-1]

    yield start_tdbg
    for prompt in started:
        prompt.process.kill()
        prompt.process.wait()


@pytest.fixture
def debug(start, tmp_path, warm_python):
    def debug_script(script, *options):
        if isinstance(script, str):
            (tmp_path / "program.py").write_text(textwrap.dedent(script))
            script = tmp_path / "program.py"
        program = "--", *warm_python, script
        return start("debug", "--json", "--out", tmp_path / "rec", *options, *program)

    return debug_script


@pytest.fixture
def until():
    def wait(condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    return wait
