"""A recording is read long after it was made, by then perhaps in part."""

import contextlib
import shutil
import socket
import stat

import pytest

import tdbg
from tdbg.cli.main import main
from tdbg.recording import folder
from tdbg.recording.part import Part

PROGRAM = """
import torch
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(5):
    scale = torch.tensor({start} - step)
    loss = model(torch.ones(2, {width})).sum() + scale.log()  # origin
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
HEALTHY = PROGRAM.format(start=9.0, width=4)
HARMED = PROGRAM.format(start=2.5, width=4)
FAILING = PROGRAM.format(start=9.0, width="4 + step // 3")


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 0x41
    path.write_bytes(data)


DAMAGE = {
    "missing": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "cut": lambda path: path.write_bytes(path.read_bytes()[: path.stat().st_size // 2]),
    "early bit": lambda path: flip(path, 12),
    "late bit": lambda path: flip(path, -2),
    "folder": lambda path: (path.unlink(), path.mkdir()),
}


@pytest.mark.parametrize("source", [HEALTHY, HARMED, FAILING], ids=["ok", "harm", "error"])
@pytest.mark.parametrize("has_verdict", [True, False])
def test_any_damage_gives_a_report_or_one_line(record_script, capfd, source, has_verdict):
    run = record_script(source)  # TDBG_DEBUG is set, so an unforeseen error would be raised.
    if not has_verdict:
        (folder.parts(run.folder)[0] / folder.VERDICT).unlink(missing_ok=True)
    copy = run.folder.with_name("copy")
    for file in [path for path in run.folder.rglob("*") if path.is_file() and path.stat().st_size]:
        for name, damage in DAMAGE.items():
            shutil.rmtree(copy, ignore_errors=True)
            shutil.copytree(run.folder, copy)
            damage(copy / file.relative_to(run.folder))
            status = main(["report", str(copy), "--full"])
            out, err = capfd.readouterr()
            outcome = status, bool(out), err.count("\n")
            assert outcome in [(0, True, 0), (2, False, 1)], (file.name, name)
            with contextlib.suppress(tdbg.UsageError):
                tdbg.open(copy).tensor("addmm_1:0")


def test_the_origin_is_still_shown_when_the_ops_are_damaged(record_script):
    run = record_script(HARMED)
    for path in run.folder.rglob("ops-*"):
        flip(path, -1)
    assert run.origin.line == run.line_marked("origin")
    assert "is damaged" in run.words


def test_the_origin_is_worked_out_again_when_the_verdict_is_lost(record_script):
    run = record_script(HARMED)
    origin = run.origin
    next(run.folder.rglob(folder.VERDICT)).unlink()
    assert run.origin == origin


def test_a_missing_status_is_named(record_script):
    run = record_script(HEALTHY)
    next(run.folder.rglob(folder.STATUS)).unlink()
    assert (run.report["status"], run.report["damage"]) == (
        "incomplete",
        ["status.seg is missing."],
    )


@pytest.mark.parametrize("exists", [True, False])
def test_only_the_owner_can_read_a_recording(record_script, tmp_path, exists):
    if exists:
        (tmp_path / "recording0").mkdir(0o755)
    run = record_script(HARMED)
    for path in [*run.folder.rglob("*"), *([] if exists else [run.folder])]:
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077, path


def test_the_report_shows_the_source_that_ran_after_it_is_edited_or_deleted(record_script):
    run = record_script(HARMED)
    text, status = run.text, run.script.stat()
    stored = Part(*folder.parts(run.folder)).sources[str(run.script)]
    lines = HARMED.splitlines()
    assert stored == (socket.gethostname(), str(run.script), status.st_mtime, len(HARMED), lines)
    assert "scale.log()" in text
    run.script.write_text("# rewritten\n" * 20)
    assert run.text == text
    run.script.unlink()
    assert run.text == text


def test_a_script_that_is_deleted_during_the_run_is_still_shown(record_script):
    run = record_script(
        HARMED.replace("\noptimizer =", "\nimport os; os.remove(__file__)\noptimizer =")
    )
    assert "scale.log()" in run.text
