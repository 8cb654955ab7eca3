"""Each command can look at any rank."""

import json

import numpy as np
import pytest

import tdbg
from tdbg.cli.main import main
from tdbg.errors import UsageError
from tdbg.ui.layout import Document
from tdbg.ui.shell import Shell
from tdbg.ui.terminal import bars
from tdbg.ui.terminal.scene import scene_of
from tdbg.ui.text import Page, plain

BATCH = "full_1:0"  # Each element is the rank plus 1.


def rank_seen(run, suffix=""):
    return run.data(f"pt {BATCH}{suffix}")["values"][0][0] - 1


def links(view):
    lines = [*Document(view.parts, Page(100)), view.menu]
    return list(dict.fromkeys(p.command for line in lines for p in line if p.command))


def test_it_opens_at_the_origin_and_keeps_the_step_from_rank_to_rank(opened, harmed_job):
    run = opened(harmed_job)
    assert (rank_seen(run), run.shell.step) == (2, 6)
    assert (run.data("rank 0")["step"], rank_seen(run)) == (6, 0)
    assert "rank 0" in plain(bars.title(scene_of(run.shell, None), "#000000", Page(100)))
    assert (rank_seen(run, " --rank 3"), rank_seen(run)) == (3, 0)
    assert (run.data("rank next")["name"], run.data("rank prev")["name"]) == ("1", "0")
    assert "no ops of step 6" in run.output("rank 4") and run.shell.step == 2
    run.shell.run("prev")
    assert (run.shell.cursor.rank, run.shell.step) == ("0", 6)
    run.shell.run("reload")
    assert rank_seen(run) == 0
    assert (run.data("goto origin")["step"], rank_seen(run)) == (6, 2)
    assert (run.data("goto 7 --rank 1")["step"], rank_seen(run)) == (7, 1)


@pytest.mark.parametrize(
    "line",
    [
        *("lt", "tree", "steps", "ri", "ls", "ir", "pf", "ps train.py", "trend loss"),
        *("ni -a -d -t 0/addmm_1", "li -r 2/addmm_1", "lo -r 0.weight", "compare 0.weight"),
        *("eval `0/addmm_1:0` * 2", "why 0/addmm_1:0"),
    ],
)
def test_a_look_at_a_rank_shows_what_going_there_does(opened, harmed_job, line):
    looking, gone = opened(harmed_job), opened(harmed_job)
    gone.shell.run("rank 1")
    assert looking.output(f"{line} --rank 1") == gone.output(line)
    assert looking.data(f"{line} --rank 1") == gone.data(line)
    for link in links(looking.shell.output.view):
        assert "--rank 1" in link or link.split()[0] in ("report", "help"), link


def test_the_verdict_leads_to_the_origins_rank_from_any_other(opened, harmed_job):
    run = opened(harmed_job)
    assert "origin" in run.output("tree") + run.output("steps")
    run.shell.run("rank 0")
    assert "origin" not in run.output("tree") + run.output("steps")
    for line in ("report", "why"):
        assert run.data(line)["origin"]["rank"] == 2
        found = links(run.shell.output.view)
        assert "pt log_1:0 --rank 2" in found
        for link in found:
            run.shell.execute(link)
    assert run.shell.cursor.rank == "0"
    assert run.data("report --rank 0")["status"] == "ok"


def test_a_tensor_is_compared_between_ranks(opened, harmed_job):
    run = opened(harmed_job)
    data = run.data(f"compare {BATCH} -R 0")
    assert data["difference"]["values"] == [[2.0] * 4] * 2
    assert (data["current"]["rank"], data["other"]["rank"]) == (2, 0)
    assert "rank 2 minus rank 0" in run.output(f"compare {BATCH} -R 0")
    for link in links(run.shell.output.view):
        run.shell.execute(link)
    assert run.data("compare 0.weight --step 0 --rank 1 -R 3")["least_change"] == 0


def test_a_stepper_outlasts_a_look_at_another_rank(opened, harmed_job):
    run = opened(harmed_job)
    run.shell.run("invoke_stepper")
    run.shell.run(f"inject {BATCH} np.zeros((2, 4))")
    assert (rank_seen(run, " --rank 0"), rank_seen(run)) == (0, -1)
    run.shell.run("rank 0")
    assert run.shell.cursor.stepper is None


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rank 9", "no rank 9. The recording has ranks 0 to 4"),
        ("rank 5", "rank 5 is missing"),
        ("rank 0 99", "no step 99"),
        ("goto 7 --rank 4", "no step 7"),
        ("lt --rank", "--rank needs RANK"),
        ("lt --rank x", "no rank x"),
        ("compare log_1:0 -R 0", "rank 0 has no tensor log_1:0"),
        ("compare log_1:0 -R 2", "with itself"),
        ("ranks -r 50:", "no rank there. It has ranks 0"),
        ("ranks -s 50:", "no figures of those steps"),
        ("ranks -s 3", "no range"),
    ],
)
def test_a_refusal_moves_nothing(opened, harmed_job, line, message):
    shell = opened(harmed_job).shell
    with pytest.raises(UsageError, match=message):
        shell.run(line)
    assert (shell.cursor.rank, shell.step) == ("2", 6)


def test_ranks_are_completed(harmed_job):
    shell = Shell(harmed_job)
    assert (
        shell.complete("lt --rank ").candidates == shell.complete("rank ").candidates == [*"01234"]
    )
    assert shell.complete("pt --rank 2 log").candidates == ["log_1:0"]
    assert shell.complete("pt --rank 0 log_").candidates == []


def test_the_command_line_and_python_choose_a_rank(harmed_job, capfd, tmp_path):
    assert main(["open", str(harmed_job), "--rank", "3", "-c", "ri", "--json"]) == 0
    assert json.loads(capfd.readouterr().out)["data"]["rank"] == 3
    assert main(["report", str(harmed_job), "--rank", "4"]) == 0
    assert "no harmful NaN or Inf in 3 steps" in capfd.readouterr().out
    assert main(["repro", str(harmed_job), "--rank", "4", "-o", str(tmp_path / "bug.py")]) == 2
    assert "rank 4 has no harm" in capfd.readouterr().err
    recording = tdbg.open(harmed_job, rank=1)
    assert (recording.rank, recording.ranks, recording.origin.rank) == (1, [0, 1, 2, 3, 4], 2)
    held = recording.step().tensor(BATCH)
    assert recording.run("rank 3").data["rank"] == 3
    np.testing.assert_equal(held.values(), np.full((2, 4), 2))


def test_a_restarted_rank_is_a_process_of_its_own(opened, record_job, tmp_path):
    record_job(tmp_path / "job", 2, steps={1: 2})
    run = opened(
        record_job(tmp_path / "job", 2, ranks=[1], env={"TORCHELASTIC_RESTART_COUNT": "1"})
    )
    assert [run.data(f"rank {name}")["steps"] for name in ("1", "1.2")] == [2, 8]
    assert "2 ranks in 3 processes" in run.output("ranks")
    with pytest.raises(UsageError, match=r"has ranks 0, 1 and 1\.2"):
        run.data("rank 1.3")


def test_a_single_process_shows_nothing_of_ranks(demo):
    assert "rank" not in demo.text + demo.output("report") + demo.output("steps")
    assert "world_size" not in demo.report and demo.shell.cursor.rank is None
    assert "ranks" not in [item.command for item in demo.shell.menu]
