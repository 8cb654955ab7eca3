"""A recording holds source code and data, so it is its owner's alone."""

import os
import shlex
import stat
import zlib

import pytest

import tdbg
from tdbg.cli.main import main
from tdbg.recording import folder, founding, segment

SECRET = os.urandom(8).hex()  # This file's own text is recorded.


@pytest.fixture
def lax_umask():
    before = os.umask(0)
    yield
    os.umask(before)


def open_to_others(*paths):
    return [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077]


def all_bytes(path):
    yield path.read_bytes()
    for section in segment.read(path).sections if path.suffix == ".seg" else ():
        try:
            yield segment.inflate(section)
        except (ValueError, zlib.error):
            continue


def test_a_job_is_private_and_holds_no_variable(lax_umask, record_job, tmp_path):
    names = ("TORCHELASTIC_RUN_ID", "MASTER_ADDR", "MASTER_PORT", "SLURM_JOB_ID", "HF_TOKEN")
    options = {"hash": True, "watch": "tensor_too_large max_gt=1", "dump": "sum_1"}
    env = dict.fromkeys(names, SECRET)
    out = record_job(tmp_path / "job", 2, fault=(1, 2), steps={0: 3, 1: 3}, env=env, **options)
    paths = [out, *out.rglob("*")]
    assert {"hits.seg", "harm.seg", "digests-names.seg", ".seats"} <= {path.name for path in paths}
    assert not open_to_others(*paths)
    stored = b"".join(piece for path in paths if path.is_file() for piece in all_bytes(path))
    assert b"optimizer.step()" in stored and SECRET.encode() not in stored + bytes(
        str(paths), "utf8"
    )


def test_variables_on_the_command_line_are_left_out(lax_umask, tmp_path, monkeypatch):
    monkeypatch.setenv("TDBG_DIR", str(tmp_path))
    monkeypatch.setenv("TDBG_JOB", SECRET)
    shared = folder.manifest(founding.create(tmp_path / "shared", ["python"]))
    assert shared["job"] and SECRET not in str(shared)
    path = founding.create(
        None, ["/usr/bin/env", "-i", f"TOKEN={SECRET}", "python", "a.py", "lr=1"]
    )
    assert folder.manifest(path)["command"][2:] == ["TOKEN=...", "python", "a.py", "lr=1"]
    assert (path / ".gitignore").read_text() == "*\n"
    assert not open_to_others(path, *path.rglob("*"))


@pytest.mark.parametrize(
    ("line", "stored"),
    [
        ("env -u A token='x y' python a.py LR=1", "env -u A token=... python a.py LR=1"),
        ("sudo TOKEN=x.py torchrun --nnodes=2 a.py", "sudo TOKEN=... torchrun --nnodes=2 a.py"),
        ("srun --export=ALL,TOKEN=x train lr=1", "srun --export=ALL,TOKEN=... train lr=1"),
        ("""bash -lc 'TOKEN="x y" python a.py'""", "bash -lc 'TOKEN=... python a.py'"),
    ],
)
def test_so_are_those_that_other_wrappers_set(tmp_path, line, stored):
    path = founding.create(tmp_path / "rec", shlex.split(line))
    assert folder.manifest(path)["command"] == shlex.split(stored)


def test_what_is_exported_is_private_unless_the_file_was_there(lax_umask, train, tmp_path):
    run = train("y = x.log()", "data[19] = 0")
    (out := tmp_path / "out").mkdir()
    recording = tdbg.open(run.folder)
    for line in ("pt weight -w {}/w.npy", "ps > {}/source.txt", "lp --trace {}/trace.json"):
        recording.run(line.format(out))
    assert main(["report", str(run.folder), "--html", str(out / "page.html")]) == 0
    assert main(["repro", str(run.folder), "-o", str(out / "bug.py")]) == 0
    assert len(files := list(out.iterdir())) >= 5 and not open_to_others(*files)
    (out / "w.npy").chmod(0o644)
    recording.run(f"pt bias -w {out}/w.npy")
    assert open_to_others(*files) == [out / "w.npy"]
