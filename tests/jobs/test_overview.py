"""`ranks`, for a few and for many."""

import dataclasses
import shutil

import pytest

from tdbg.errors import UsageError
from tdbg.recording import blocks, folder, founding, history, status
from tdbg.ui.layout import Document
from tdbg.ui.text import Page


def notes(data):
    return {row["label"]: row["notes"][0] for row in data["rows"] if row["notes"]}


def test_the_ranks_that_stand_out_are_named_and_a_cell_leads_there(opened, harmed_job):
    run = opened(harmed_job)
    assert notes(run.data("ranks")) == {
        "1": "usually 9 times the median",
        "2": "origin in step 6",
        "4": "stopped after step 2",
        "5": "missing",
    }
    rows = {
        line[1:].split()[0]: line[1:].split()[1:9] for line in run.output("ranks").split("\n")[3:9]
    }
    assert ["".join(rows[rank]) for rank in "012"] == ["........", "########", "......ON"]
    assert rows["4"][:4] == [*"...x"]
    cells = [p for line in Document(run.shell.output.view.parts, Page(80)) for p in line]
    (link,) = [cell.command for cell in cells if cell.text == "N" and cell.command]
    assert (run.data(link)["rank"], run.shell.step) == (2, 7)
    counts = run.data("ranks nonfinite -s 5: -r 2:3")["rows"]
    assert [row["broken"] for row in counts] == [[False, True, True]]
    norms = [step["gradient_norm"] for step in run.data("steps --rank 1")["steps"]]
    assert run.data("ranks grad")["rows"][1]["values"] == pytest.approx(norms, rel=1e-4)


def test_nothing_stands_out_in_a_healthy_job(opened, healthy_job):
    run = opened(healthy_job)
    assert notes(run.data("ranks")) == notes(run.data("ranks nonfinite")) == {}
    assert (run.report["status"], run.report["damage"]) == ("ok", [])
    with pytest.raises(UsageError, match="The run has 8 steps"):
        run.data("ranks -s 50:")


def test_of_two_ranks_the_higher_stands_out(opened, record_job, tmp_path):
    run = opened(record_job(tmp_path / "job", 2, scales={0: 4}))
    assert notes(run.data("ranks")) == {"0": "usually 4 times the median"}


def test_a_large_job_is_folded_and_few_of_its_ops_are_read(
    opened, harmed_job, tmp_path, monkeypatch
):
    models = {status.read_status(p / folder.STATUS).rank: p for p in folder.parts(harmed_job)}
    path = founding.create(tmp_path / "large", ["torchrun"])
    for rank in sorted(set(range(200)) - {150, 151}):
        model = models[{77: 1, 101: 2, 190: 4}.get(rank, 0)]
        part = shutil.copytree(model, path / "parts" / f"rank{rank}-node")
        known = status.read_status(part / folder.STATUS)
        status.write(part / folder.STATUS, dataclasses.replace(known, rank=rank, world_size=200))
    read = {blocks: set(), history: set()}
    for module, seen in read.items():
        spy = lambda file, seen=seen, real=module.read: seen.add(file.parent) or real(file)  # noqa: E731
        monkeypatch.setattr(module, "read", spy)
    run = opened(path)
    assert run.report["missing_ranks"] == [150, 151]
    assert len(read[blocks]) <= 3 and len(read[history]) <= 3
    data = run.data("ranks")
    assert list(notes(data)) == ["77", "101", "150-151", "190"]
    assert len(data["rows"]) <= 18 and sum(row["count"] for row in data["rows"]) == 200
    assert len(read[blocks]) <= 3
    assert len(run.data("ranks -a")["rows"]) == 199
    for rank in range(12):
        run.shell.run(f"rank {rank}")
    assert sum("_packed" in vars(part) for part in run.shell.cursor.job.parts) <= 5
