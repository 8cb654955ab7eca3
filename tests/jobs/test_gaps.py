"""A missing or damaged rank is named, and the others are read."""

import shutil

import pytest

from tdbg.errors import UsageError
from tdbg.recording import folder


def altered(data):
    return data[:-2] + bytes([data[-2] ^ 0x41]) + data[-1:]


DAMAGE = {
    "gone": lambda path: path.unlink(),
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-9]),
    "altered": lambda path: path.write_bytes(altered(path.read_bytes())),
}


def part_of(run, rank):
    return next(part for part in folder.parts(run.folder) if folder.rank_by_name(part) == rank)


@pytest.mark.parametrize("rank", [0, 2])
def test_a_missing_rank_is_named(opened, healthy_job, rank):
    run = opened(healthy_job, copy=True)
    shutil.rmtree(part_of(run, rank))
    assert (run.report["status"], run.report["missing_ranks"]) == ("incomplete", [rank])
    assert f"8 steps recorded; rank {rank} is missing" in run.words
    assert run.data("lt --rank 1")["tensors"]
    (why,) = run.data(f"lp --trace {run.folder.parent / 'trace.json'}")["left_out"]
    assert why.startswith(f"Rank {rank} is left out")


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_to_any_file_of_a_rank_is_named(opened, healthy_job, kind):
    for file in part_of(opened(healthy_job), 0).iterdir():
        run = opened(healthy_job, copy=True)
        DAMAGE[kind](part_of(run, 0) / file.name)
        report = run.report
        assert (report["status"], report["damaged_ranks"]) == ("incomplete", [0]), file.name
        (text,) = report["damage"]
        assert text.startswith(f"Rank 0: {file.name} ") and report["missing_ranks"] == []
        assert "rank 0 is damaged" in run.words and "damaged" in run.output("ranks")
        assert run.data("ri")["rank"] == 1


def test_an_emptied_part_is_named(opened, healthy_job):
    run = opened(healthy_job, copy=True)
    for file in part_of(run, 1).iterdir():
        file.unlink()
    assert (run.report["status"], run.report["damaged_ranks"]) == ("incomplete", [1])
    with pytest.raises(UsageError, match="rank 1 holds no ops"):
        run.shell.run("rank 1")


@pytest.mark.parametrize("kind", DAMAGE)
def test_the_others_are_read_whatever_befalls_the_harmed_rank(opened, harmed_job, kind):
    for pattern in ("harm.seg", "status.seg", "verdict.seg", "ops-*", "[ov]*"):
        run = opened(harmed_job, copy=True)
        for file in part_of(run, 2).glob(pattern):
            DAMAGE[kind](file)
        assert run.report["status"] != "ok" and run.report["damaged_ranks"] == [2], pattern
        assert "ank 2 is damaged" in " ".join(run.output("report").split())
        assert run.data("ranks")["rows"] and run.data("rank 0")["rank"] == 0
