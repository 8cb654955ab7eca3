"""Real jobs on gloo. Most are forked from one process, as each import of PyTorch takes seconds."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).with_name("programs")
LOOPBACK = {
    "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
    "OMP_NUM_THREADS": "1",
    "PYTHONWARNINGS": "ignore",
    "TDBG_DEBUG": "1",
}
_MOST_SECONDS = 120

collect_ignore = ["programs"]


@pytest.fixture(scope="session")
def forker():
    command = [sys.executable, PROGRAMS / "forker.py"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | LOOPBACK, **pipes) as process:
        yield process


def _kill(pids):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


@pytest.fixture
def job(forker, new_run):
    """Runs a script on `size` ranks, each under `tdbg.record(**options)`.

    With `apart`, each has a folder of its own. `meanwhile` is called while they run, and then
    they are killed.
    """

    def run(source, *words, size=2, is_recorded=True, apart=False, meanwhile=None, **options):
        result = new_run(PROGRAMS / source if source.endswith(".py") else source)
        logs = Path(f"{result.folder}-logs")
        logs.mkdir()
        result.folders = [f"{result.folder}{f'-{n}' * (apart and n > 0)}" for n in range(size)]
        order = {
            "command": [str(result.script), *words],
            "folders": result.folders if is_recorded else [None] * size,
            "logs": str(logs),
            "options": options,
            "size": size,
        }
        print(json.dumps(order), file=forker.stdin, flush=True)
        pids = json.loads(forker.stdout.readline())
        timer = threading.Timer(_MOST_SECONDS, _kill, [pids])
        timer.start()
        try:
            if meanwhile is not None:
                try:
                    meanwhile(result)
                finally:
                    _kill(pids)
        finally:
            result.exit_codes = json.loads(forker.stdout.readline())
            timer.cancel()
        result.stdout = [(logs / f"out{rank}").read_text() for rank in range(size)]
        result.stderr = (logs / "err").read_text()
        assert "bug in tdbg" not in result.stderr, result.stderr[:3000]
        return result

    return run


@pytest.fixture
def launch(new_run, tmp_path):
    """Starts `tdbg run [options] -- command script [words]`. `wait()` gives the Run."""
    started = []

    def start(command, source, *words, options=(), env=None, into=None):
        result = new_run(PROGRAMS / source if source.endswith(".py") else source)
        result.folder = into or result.folder
        tdbg = [sys.executable, "-m", "tdbg", "run", "--out", result.folder, *options]
        process = subprocess.Popen(
            [*tdbg, *(["--", *command] if command else []), result.script, *words],
            cwd=tmp_path,
            env=os.environ | LOOPBACK | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        started.append(process)

        def wait():
            result.stdout, result.stderr = process.communicate(timeout=2 * _MOST_SECONDS)
            result.exit_code = process.returncode
            return result

        result.wait, result.process = wait, process
        return result

    yield start
    for process in started:
        with process:
            process.terminate()
