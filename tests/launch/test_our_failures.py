"""When the disk or tdbg itself fails, training goes on, and a harm is never kept quiet."""

import pytest

import tdbg

# Python ignores SIGXFSZ, so a write beyond the limit fails as it would on a full disk.
PRELUDE = """\
import numpy, os, resource, shutil, sys, trainer
def limit_files(size): resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
def spoil(step):
    if step == 3: {fault}
"""
FULL_DISK = "limit_files(0)"


@pytest.fixture
def run_spoiled(with_trainer):
    def run(fault, call, *options):
        with_trainer.env.pop("TDBG_DEBUG", None)
        script = with_trainer.write("train.py", PRELUDE.format(fault=fault) + call)
        return with_trainer.tdbg_run("--out", "rec", *options, script)

    return run


@pytest.mark.parametrize(
    ("fault", "why"),
    [
        (FULL_DISK, "cannot be written"),
        ("import zlib; zlib.compress = None", "a bug in tdbg"),
    ],
)
def test_a_failure_costs_one_warning_and_changes_no_result(run_spoiled, with_trainer, fault, why):
    call = "print(trainer.train(300, after_step=spoil))"
    run = run_spoiled(fault, call, "--max-memory", "1MB")
    exec((with_trainer.path / "trainer.py").read_text(), plain := {})

    assert (run.returncode, run.stdout) == (0, f"{plain['train'](300)}\n")
    _, *outlasted, warning = run.stderr.splitlines()
    assert len(outlasted) == (fault == FULL_DISK)  # It is given up only at the end.
    assert "recording stopped, and the program goes on" in warning
    assert why in warning
    assert tdbg.open(with_trainer.recording).status == "incomplete"


HARMFUL = "trainer.train(9, 4, spoil); print('not stopped')"


def test_a_harm_that_cannot_be_saved_is_told_and_stops_the_program(run_spoiled):
    # With the recorder's lock held, no flush can come between the fault and the harm.
    hold = "from tdbg.session import current; current.session()._lock.acquire()\n"
    run = run_spoiled(FULL_DISK, hold + HARMFUL)
    assert (run.returncode, run.stdout) == (3, "")
    assert "found a harmful NaN or Inf in step 4, born in step 4 in sqrt_1 at " in run.stderr
    assert "not complete: it cannot be written" in run.stderr
    assert "Traceback" not in run.stderr


def test_a_harm_that_cannot_be_explained_is_told_and_stops_the_program(run_spoiled, with_trainer):
    run = run_spoiled("numpy.broadcast_to = None", HARMFUL)
    assert (run.returncode, run.stdout) == (3, "")
    assert "step 4" in run.stderr
    assert "not complete: a bug in tdbg" in run.stderr
    assert "Traceback" not in run.stderr
    assert tdbg.open(with_trainer.recording).origin.op == "sqrt"


def test_a_harm_whose_report_cannot_be_shown_is_told_in_one_line(run_spoiled):
    run = run_spoiled("sys.modules['rich'] = None", HARMFUL)
    assert (run.returncode, run.stdout) == (3, "")
    assert "born in step 4 in sqrt_1 at " in run.stderr
