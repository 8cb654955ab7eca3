"""Real trouble, from outside the program: kills, a scheduler, and too little disk or memory."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import tdbg
from tdbg.recording import folder
from tdbg.recording.part import Part

KILLS = Path(__file__).parents[2] / "benchmarks" / "kills.py"
IN_OWN_MOUNTS = ["unshare", "--map-root-user", "--mount"]


def test_a_recording_opens_after_kill_9_in_any_phase(with_trainer):
    run = with_trainer.python(str(KILLS), "--kills", "16")
    assert run.returncode == 0, run.stderr
    assert "| thinning | 4 | incomplete (4) |" in run.stdout


def test_sigterm_to_all_processes_saves_values_though_a_loaders_workers_die(with_trainer):
    script = """
        import torch, trainer
        batches = iter(torch.utils.data.DataLoader(range(10**6), num_workers=2))
        next(batches), next(batches)
        trainer.train(10**9, after_step=lambda step: step == 300 and print(flush=True))
    """
    process = with_trainer.start(
        *("--out", "rec", with_trainer.write("train.py", script)),
        stderr=subprocess.PIPE,
        start_new_session=True,
    )
    os.killpg(process.pid, signal.SIGTERM)
    assert process.communicate(timeout=120)[1] == "tdbg: recording to rec\n"
    assert process.returncode == -signal.SIGTERM
    part = Part(*folder.parts(with_trainer.recording))
    assert part.status.ending == "interrupted"
    assert part.steps_with_values[0] >= 299


def test_a_small_disk_is_spared_a_full_one_outlasted_and_a_read_only_one_refused(with_trainer):
    if not shutil.which("unshare") or with_trainer.run(*IN_OWN_MOUNTS, "true").returncode:
        pytest.skip("this user cannot mount a file system")
    script = """
        import contextlib, pathlib, trainer
        def save(step):
            if 500 <= step < 600:  # Someone else takes whatever comes free.
                with contextlib.suppress(OSError), open("small/other", "ab") as file:
                    file.write(bytes(10**6))
            elif step == 600:
                pathlib.Path("small/other").unlink()
            elif step % 100 == 99:
                pathlib.Path("small/checkpoint").write_bytes(bytes(200_000))
        trainer.train(1000, 999, save)
    """
    with_trainer.write("train.py", script)
    commands = """
        mkdir small locked
        mount -t tmpfs -o size=800k none small && mount -t tmpfs -o ro none locked || exit
        "$0" -m tdbg run --out locked/rec train.py; echo $?
        "$0" -m tdbg run --out small/rec --max-memory 1MB train.py; echo $?
        cp -r small/rec rec
    """
    run = with_trainer.run(*IN_OWN_MOUNTS, "sh", "-c", commands, sys.executable)
    assert run.stdout == "2\n3\n", run.stderr
    assert "cannot record to locked/rec: Read-only file system" in run.stderr
    assert run.stderr.count("not stored while writing fails (No space left on device)") == 1
    assert "cannot be written" not in run.stderr
    origin = tdbg.open(with_trainer.recording).origin
    assert (origin.step, origin.op) == (999, "sqrt")


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_copies_give_way_to_the_program_whose_own_lack_of_memory_is_reported(with_trainer):
    script = """
        import re, resource, torch
        model = torch.nn.Linear(3200, 3200, bias=False)  # 41 MB, as is each copy of it

        def step():
            model(torch.ones(1, 3200)).sum().backward()
            with torch.no_grad():
                model.weight.sub_(model.weight.grad, alpha=1e-6)
            model.weight.grad = None

        def leave_only(megabytes):
            used = 1024 * int(re.search(r"VmSize:\\s*(\\d+)", open("/proc/self/status").read())[1])
            resource.setrlimit(resource.RLIMIT_AS, (used + megabytes * 10**6, -1))

        step(), step()
        leave_only(20)
        torch.manual_seed(0)
        print(torch.rand(10**7)[0].item())  # It fits only in place of a copy.
        leave_only(60)
        step(), step()  # And now a gradient does, but no copy beside it.
        print("trained")
        torch.ones(10**9)
    """
    run = with_trainer.tdbg_run("--out", "rec", with_trainer.write("train.py", script))
    assert (run.returncode, run.stdout) == (1, "0.49625658988952637\ntrained\n"), run.stderr
    assert "recording stopped" not in run.stderr
    assert "ones raised RuntimeError" in run.stderr
    assert tdbg.open(with_trainer.recording).status == "error"
