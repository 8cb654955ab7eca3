"""The program's files, or the recording's folder, change while it runs."""

import sys
from pathlib import Path

import tdbg
from tdbg.recording import folder
from tdbg.recording.part import Part

WAIT = """
    import os, shutil, sys, time, trainer

    def wait_for(path):
        deadline = time.monotonic() + 60
        while not os.path.exists(path) and time.monotonic() < deadline:
            time.sleep(0.02)
"""


def test_files_edited_before_their_first_op_are_shown_as_they_ran(with_trainer):
    script = """
        import multiprocessing, pathlib, trainer

        def edit_and_train():
            for name in ("train.py", "trainer.py"):
                pathlib.Path(name).write_text("# rewritten\\n" * 30)
            trainer.train(3, 2)

        if __name__ == "__main__":
            child = multiprocessing.get_context("spawn").Process(target=edit_and_train)
            child.start(), child.join()
            trainer.train(1)
    """
    with_trainer.write("train.py", script)
    texts = {path: path.read_text().splitlines() for path in with_trainer.path.glob("*.py")}
    run = with_trainer.tdbg_run("--out", "rec", "./train.py")
    assert run.returncode == 3 and "* scale.sqrt()" in run.stderr, run.stderr
    parts = [Part(path) for path in folder.parts(with_trainer.recording)]
    assert len(parts) == 2
    for part in parts:
        stored = {Path(path): file.lines for path, file in part.sources.items()}
        assert {path: stored[path] for path in texts} == texts


def test_a_programs_own_check_is_known_by_the_text_that_ran(with_trainer):
    script = """
        import math, pathlib

        pathlib.Path(__file__).write_text("# rewritten\\n" * 30)
        import torch

        score = torch.zeros(3).log().sum().item()
        if not math.isfinite(score):
            raise RuntimeError("stopping")
    """
    run = with_trainer.tdbg_run("--out", "rec", with_trainer.write("check.py", script))
    assert run.returncode == 3 and "torch.zeros(3).log()" in run.stderr, run.stderr


def test_a_recording_that_is_removed_or_moved_begins_again(with_trainer):
    script = """
    rec = os.path.join(".tdbg", *(name for name in os.listdir(".tdbg") if name[0] != "."))
    shutil.rmtree(".tdbg")  # as a script clears its outputs at the start

    def meddle(step):
        if step == 2:
            os.remove(f"{rec}/recording.json")  # as a cleaner takes the oldest file
            wait_for(f"{rec}/recording.json")
        elif step == 4:
            os.rename(".tdbg", "moved")

    trainer.train(9, 7, meddle)
    """
    run = with_trainer.tdbg_run("--", sys.executable, with_trainer.write("train.py", WAIT + script))
    assert run.returncode == 3 and "* scale.sqrt()" in run.stderr, run.stderr
    assert run.stderr.count("was removed or moved. It begins again there") == 1
    home = with_trainer.path / ".tdbg"
    (path,) = home.glob("2*")
    report = tdbg.open(path).run("report --full").data
    assert (report["origin"]["step"], report["damage"]) == (7, [])
    assert (home / ".gitignore").exists() and not path.stat().st_mode & 0o077
    assert tdbg.open(with_trainer.path / "moved" / path.name).status == "incomplete"


def test_a_run_whose_place_is_taken_leaves_the_other_alone_and_still_finds_harm(with_trainer):
    script = """
    from tdbg.recording import founding

    def meddle(step):
        if step == 2:
            other = founding.create("other", ["other.py"])
            os.rename("rec", "moved"), other.rename("rec")

    trainer.train(9, 7, meddle)
    """
    run = with_trainer.tdbg_run("--out", "rec", with_trainer.write("train.py", WAIT + script))
    assert run.returncode == 3, run.stderr
    assert "rec is now another run's, so steps are checked, but not stored" in run.stderr
    assert "born in step 7 in sqrt_1 at " in run.stderr
    assert folder.parts(with_trainer.recording) == []
