"""Collectives on CUDA tensors. NCCL allows one rank to a GPU, so two ranks use gloo."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = Path(__file__).with_name("programs") / "ranks.py"
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo", "TDBG_DEBUG": "1"}


@pytest.mark.parametrize(
    ("backend", "size", "way"), [("nccl", 1, "ddp"), ("nccl", 1, "fsdp"), ("gloo", 2, "ddp")]
)
def test_a_job_is_unchanged_and_its_fault_is_found(new_run, tmp_path, backend, size, way):
    def start(run, *fault):
        store = tmp_path / f"store-{run.folder.name if run else 'plain'}"
        tdbg = ["-m", "tdbg", "run", "--out", run.folder] if run else []
        command = [sys.executable, *tdbg, PROGRAM, backend, str(size), way, store, *fault]
        return subprocess.run(
            command, env=os.environ | LOOPBACK, capture_output=True, text=True, timeout=200
        )

    healthy, faulty = new_run(PROGRAM), new_run(PROGRAM)
    done = start(healthy)
    assert (done.returncode, done.stdout) == (0, start(None).stdout), done.stderr
    report = healthy.report
    assert (report["status"], report["steps"], report["findings"]) == ("ok", 5, []), healthy.text

    done = start(faulty, "fault")
    origin = faulty.origin
    assert done.returncode == 3 and done.stderr.count(" born in ") == 1, done.stderr
    found = origin.rank, origin.step, origin.phase, origin.line
    assert found == (size - 1, 3, "backward", faulty.line_marked("origin"))
