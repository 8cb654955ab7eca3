"""Building and loading the observer, and what happens when that cannot be done."""

import os
import shutil
import subprocess
import sys

import pytest

import tdbg
from tdbg.analysis.job import Job
from tdbg.frameworks.torch.native import cache

PROGRAM = "import torch; print(float(torch.ones(3).sum()))"
FIND = "from tdbg.frameworks.torch.native import cache; print(cache.library())"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "cache"


@pytest.fixture
def compiler(tmp_path):
    """Makes a compiler of shell commands, in which `$out` is the output. It counts its runs."""

    def make(commands):
        path = tmp_path / "compiler"
        find_output = 'while [ "$1" != -o ]; do shift; done; out=$2'
        path.write_text(f"#!/bin/sh\necho >>{tmp_path}/runs\n{find_output}\n{commands}\n")
        path.chmod(0o755)
        return str(path)

    return make


def runs(folder):
    return len((folder.parent / "runs").read_text())


def test_with_no_compiler_auto_says_why_once_and_native_refuses(run_script, folder):
    environment = {"TDBG_CACHE_DIR": str(folder), "CXX": "no-such-compiler"}
    run = run_script(PROGRAM, env=environment)
    assert (run.exit_code, run.stdout, Job(run.folder).part.status.engine) == (0, "3.0\n", "python")
    assert run.stderr.count("no C++ compiler called no-such-compiler") == 1
    run = run_script(PROGRAM, "--engine", "native", env=environment)
    assert (run.exit_code, run.stdout, run.folder.exists()) == (2, "", False)
    assert "the native engine cannot run: there is no C++ compiler" in run.stderr


def test_a_failed_build_is_explained_and_not_tried_again(folder, compiler, monkeypatch, tmp_path):
    monkeypatch.setenv("TDBG_CACHE_DIR", str(folder))
    monkeypatch.setenv("CXX", compiler("echo 'no member named x' >&2; exit 1"))
    for _ in range(2):
        refusal = pytest.raises(tdbg.UsageError, match=r"did not compile\. See .*\.log")
        with refusal, tdbg.record(tmp_path / "recording", engine="native"):
            pass
    assert runs(folder) == 1
    assert "no member named x" in next(folder.glob("*.log")).read_text()


def test_a_build_that_does_not_load_never_reaches_the_program(run_script, folder, compiler):
    environment = {"TDBG_CACHE_DIR": str(folder), "CXX": compiler("echo nonsense >$out")}
    run = run_script(PROGRAM, env=environment)
    assert (run.exit_code, run.stdout) == (0, "3.0\n")
    assert "it does not work with this PyTorch" in run.stderr


def test_the_first_run_does_not_record_the_trial_of_its_build(run_script, folder, compiler):
    """A recorded trial would wait for the lock that the build holds."""
    environment = {"TDBG_CACHE_DIR": str(folder), "CXX": compiler(f"cp {cache.library()} $out")}
    run = run_script(PROGRAM, env=environment)
    assert [part.status.engine for part in Job(run.folder).parts] == ["native"]


def test_a_damaged_build_is_not_loaded(run_script, folder):
    folder.mkdir()
    damaged = shutil.copy(cache.library(), folder)
    os.truncate(damaged, 5000)
    run = run_script(PROGRAM, env={"TDBG_CACHE_DIR": str(folder), "CXX": "no-such-compiler"})
    assert (run.exit_code, run.stdout) == (0, "3.0\n")
    assert "is damaged" in run.stderr
    assert "using the Python engine" in run.stderr


def test_a_cache_that_is_no_folder_is_named(folder, monkeypatch):
    folder.write_text("")
    monkeypatch.setenv("TDBG_CACHE_DIR", str(folder))
    with pytest.raises(tdbg.UsageError, match="TDBG_CACHE_DIR moves the cache"):
        cache.library()


def test_ranks_that_start_together_share_one_build(folder, compiler):
    settings = {"TDBG_CACHE_DIR": str(folder), "CXX": compiler(f"cp {cache.library()} $out")}
    ranks = [
        subprocess.Popen(
            [sys.executable, "-c", FIND], env=os.environ | settings, stdout=subprocess.PIPE
        )
        for _ in range(4)
    ]
    found = {rank.communicate()[0].decode().strip() for rank in ranks}
    assert found == {str(path) for path in folder.glob("*.so")}
    assert (len(found), runs(folder)) == (1, 1)


def test_the_trial_imports_nothing_from_the_programs_folder(
    folder, compiler, monkeypatch, tmp_path
):
    monkeypatch.setenv("CXX", compiler(f"cp {cache.library()} $out"))
    monkeypatch.setenv("TDBG_CACHE_DIR", str(folder))
    (tmp_path / "numpy.py").write_text("raise SystemExit('a script of the same name')")
    monkeypatch.chdir(tmp_path)
    assert cache.library().parent == folder


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [("CXX", "g++ '-O2", "CXX is not a command"), ("TDBG_NO_KERNEL", "1", "TDBG_NO_KERNEL is set")],
)
def test_a_setting_that_rules_it_out_is_named(run_script, folder, name, value, reason):
    run = run_script(
        PROGRAM, "--engine", "native", env={"TDBG_CACHE_DIR": str(folder), name: value}
    )
    assert (run.exit_code, run.stdout) == (2, "")
    assert reason in run.stderr
