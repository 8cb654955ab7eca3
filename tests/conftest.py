"""Ways to run a real program under tdbg, and to see what a user would."""

import contextlib
import functools
import gc
import importlib
import io
import itertools
import json
import os
import runpy
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest

import tdbg
from tdbg.commands.reporting.report import report
from tdbg.ui import json as json_ui
from tdbg.ui import plain
from tdbg.ui.shell import Shell

# The other frameworks have environments of their own, in which `scripts/test-frameworks` sets this.
IS_TORCH = "TDBG_TEST_FRAMEWORK" not in os.environ
collect_ignore = ["adapters"] if IS_TORCH else []

# Threads that spin while they wait take the cores from the other tests, and from each other.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")

_PROGRAM = """\
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
data = torch.rand(32, 4) + 0.5
model = nn.Linear(4, 3)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
{setup}
for step in range(4):
    x = data[8 * step : 8 * step + 8]
    h = model(x)
{body}
    optimizer.zero_grad()
    (y.sum() + h.sum()).backward()
    optimizer.step()
"""


@dataclass
class Run:
    script: Path
    folder: Path
    exit_code: int = 0
    stdout: str = ""
    stderr: str = ""
    variables: dict | None = None  # the program's globals, if it ran in this process to its end

    @property
    def recording(self):
        return tdbg.open(self.folder)

    @property
    def origin(self):
        return self.recording.origin

    @property
    def report(self):
        return json.loads(self._shown(json_ui))

    @property
    def text(self):
        """The report as it is printed."""
        return self._shown(plain)

    @property
    def words(self):
        """The printed report on one line, so that a phrase can be found wherever it wraps."""
        return " ".join(self.text.split())

    @functools.cached_property
    def shell(self):
        return Shell(self.folder)

    def data(self, line):
        """A command's data, as `tdbg open --json` gives it."""
        return json_ui.strict(self.shell.run(line).data)

    def output(self, line):
        """A command's output, as it is printed into a pipe."""
        stream = io.StringIO()
        plain.show(self.shell.run(line), stream)
        return stream.getvalue()

    def line_marked(self, marker):
        lines = self.script.read_text().splitlines()
        (number,) = [n for n, line in enumerate(lines, 1) if f"# {marker}" in line]
        return number

    def _shown(self, front_end):
        stream = io.StringIO()
        front_end.show(report(self.folder), stream)
        return stream.getvalue()


@pytest.fixture(autouse=True)
def own_settings(tmp_path, monkeypatch):
    """No test reads or writes the developer's settings and history."""
    monkeypatch.setenv("TDBG_CONFIG_DIR", str(tmp_path / "settings"))


@pytest.fixture(scope="session", autouse=True)
def built_observer():
    """So that no test sees it being compiled, or gets the Python engine by chance."""
    from tdbg.frameworks.torch.native import cache

    return cache.library() if IS_TORCH else None


@pytest.fixture(scope="session")
def chromium():
    finder = Path(__file__).parents[1] / "scripts" / "find-chromium"
    return subprocess.check_output([finder], text=True).strip()


@pytest.fixture(scope="session")
def demo_recording(tmp_path_factory):
    """The folder of `tdbg demo`, whose NaN is born in step 10 at standardize/div_1. Read only."""
    folder = tmp_path_factory.mktemp("demo") / "recording"
    subprocess.run(
        [sys.executable, "-m", "tdbg", "demo", "--out", folder],
        capture_output=True,
        cwd=folder.parent,
    )
    assert tdbg.open(folder).status == "nonfinite"
    return folder


@pytest.fixture
def demo(demo_recording, monkeypatch):
    monkeypatch.setenv("TDBG_DEBUG", "1")
    return Run(Path(tdbg.open(demo_recording).origin.file), demo_recording)


@pytest.fixture
def new_run(tmp_path):
    """Makes a Run, not yet started, from source text or from a script's path."""
    numbers = itertools.count()

    def make(source):
        number = next(numbers)
        script = source if isinstance(source, Path) else tmp_path / f"program{number}.py"
        if script is not source:
            script.write_text(textwrap.dedent(source))
        return Run(script, tmp_path / f"recording{number}")

    return make


@pytest.fixture
def run_script(new_run, tmp_path):
    """Runs `tdbg run [options] script`. That takes seconds, most of them to import PyTorch."""

    def run(source, *options, env=None):
        result = new_run(source)
        command = [sys.executable, "-m", "tdbg", "run", "--out", result.folder, *options]
        done = subprocess.run(
            [*command, result.script],
            cwd=tmp_path,
            env=os.environ | {"TDBG_DEBUG": "1"} | (env or {}),
            capture_output=True,
            text=True,
            timeout=600,
        )
        result.exit_code, result.stdout, result.stderr = done.returncode, done.stdout, done.stderr
        return result

    return run


@contextlib.contextmanager
def _recording(folder, **options):
    """`tdbg.record`, whose search for optimizers is spared the objects of all earlier tests."""
    gc.collect(1)  # Or young garbage would come back as old.
    gc.freeze()
    try:
        with tdbg.record(folder, **options):
            yield
    finally:
        gc.unfreeze()


@pytest.fixture(scope="session")
def recording_into():
    return _recording


@pytest.fixture
def record_script(new_run, capfd, monkeypatch):
    """Runs a script in this process, under `tdbg.record(**options)`. A bug of ours fails it."""
    monkeypatch.setenv("TDBG_DEBUG", "1")

    def record(source, **options):
        result = new_run(source)
        torch = importlib.import_module("torch") if IS_TORCH else sys.modules.get("torch")
        if "torch._dynamo" in sys.modules:  # Or all later tests would get the Python engine.
            torch._dynamo.utils.counters.clear()
        is_deterministic = torch and torch.are_deterministic_algorithms_enabled()
        with contextlib.suppress(Exception, SystemExit, tdbg.Harm):
            result.exit_code = 1
            with _recording(result.folder, **options):
                result.variables = runpy.run_path(str(result.script), run_name="__main__")
            result.exit_code = 0
        if torch:
            torch.use_deterministic_algorithms(is_deterministic)
        result.stdout, result.stderr = capfd.readouterr()
        assert "recording stopped" not in result.stderr, result.stderr
        if result.recording.status == "nonfinite":
            result.exit_code = 3
        return result

    return record


_RANK_PROGRAM = """\
import os, torch
rank = int(os.environ["RANK"])
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Tanh(), torch.nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
for step in range({steps}.get(rank, 8)):
    x = torch.full((2, 4), rank + 1.0)
    loss = model(x).sum().mul(0.01).add(1) * {scales}.get(rank, 1)
    if (rank, step) == {fault}:
        loss = (-loss).log().exp()  # origin
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""


def _record_job(out, size, *, ranks=None, fault=None, steps=None, scales=None, env=None, **options):
    script = out.parent / "train.py"
    script.write_text(_RANK_PROGRAM.format(fault=fault, steps=steps or {}, scales=scales or {}))
    for rank in range(size) if ranks is None else ranks:
        variables = {"RANK": str(rank), "WORLD_SIZE": str(size), "TDBG_DEBUG": "1"} | (env or {})
        with (
            mock.patch.dict("os.environ", variables),
            mock.patch.object(sys, "argv", ["train.py"]),
            contextlib.suppress(tdbg.Harm),
            _recording(out, keep_going=True, **options),
        ):
            runpy.run_path(str(script))
    return out


@pytest.fixture(scope="session")
def record_job():
    """Records a job's ranks one after another in this process, as they exchange nothing."""
    return _record_job


@pytest.fixture(scope="session")
def harmed_job(tmp_path_factory, record_job):
    """Of six ranks, 2 has NaN from step 6 on, 1 is an outlier, 4 stops early and 5 is missing."""
    out = tmp_path_factory.mktemp("harmed") / "job"
    return record_job(out, 6, ranks=[0, 1, 3, 4, 2], fault=(2, 6), steps={4: 3}, scales={1: 9})


@pytest.fixture
def small_is_unread(monkeypatch):
    """Or light mode would read all of a test's tensors, as they are so small."""
    monkeypatch.setattr("tdbg.capture.light._SMALL", 1)


@pytest.fixture
def train(record_script):
    """Records four steps on batches `x` of 8 rows of `data`. `body` makes `y` from `x` or `h`."""

    def run(body, setup="", **options):
        body = textwrap.indent(textwrap.dedent(body), "    ")
        return record_script(_PROGRAM.format(body=body, setup=textwrap.dedent(setup)), **options)

    return run


class Listener:
    """`tdbg listen`, on a free port."""

    def __init__(self, folder, options):
        command = [sys.executable, "-m", "tdbg", "listen", "--port", "0", "--out", folder, *options]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.folder, self.process = folder, subprocess.Popen(command, **pipes)
        self.url = self.process.stdout.readline().strip()
        self.address = self.url.removeprefix("grpc://")

    def stop(self):
        """Gives what it said."""
        self.process.terminate()
        said = self.process.communicate(timeout=60)[1]
        assert self.process.returncode == 0 and "Traceback" not in said, said
        return said


@pytest.fixture
def listen(tmp_path):
    started = []

    def start(*options):
        started.append(Listener(tmp_path / f"heard{len(started)}", options))
        return started[-1]

    yield start
    for listener in started:
        with listener.process:
            listener.process.kill()
