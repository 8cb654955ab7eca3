"""Every later version must read these recordings as they are. If this fails, mend the reader."""

import re
import zlib
from pathlib import Path

import numpy as np
import pytest

import tdbg
from tdbg.recording import segment

KEPT = Path(__file__).with_name("format1")


@pytest.fixture(autouse=True)
def no_last_resort(monkeypatch):
    monkeypatch.setenv("TDBG_DEBUG", "1")


@pytest.mark.parametrize(("name", "rank"), [("harmed", 0), ("failed", 0), ("job", 0), ("job", 1)])
def test_every_file_is_sound_and_every_step_is_read(name, rank):
    recording = tdbg.open(KEPT / name, rank=rank)
    assert recording.run("report --full").data["damage"] == []
    assert recording.kept_steps == list(range(3 if name == "job" else 4))
    for number in recording.kept_steps:
        assert all(node.stack or not node.inputs for node in recording.step(number).nodes)


def test_a_harm_with_its_source_values_and_times():
    recording = tdbg.open(KEPT / "harmed")
    origin = recording.origin
    assert (recording.status, recording.steps) == ("nonfinite", 4)
    assert (origin.step, origin.phase, origin.node, origin.line) == (3, "forward", "sqrt_1", 15)
    assert origin.cause.startswith("sqrt(-1) is NaN; 1 of 4 inputs is negative.")
    node = recording.step().node("sqrt_1")
    assert node.source.code == "return self.head((h + shift).sqrt())"
    assert 0 < node.op_time <= node.total_time
    assert (node.inputs[0].summary.min, node.outputs[0].summary.nan) == (-1, 1)
    roots = np.sqrt(np.array([[np.nan, 2], [7, 14]], "f4"))
    np.testing.assert_allclose(recording.tensor("sqrt_1:0"), roots, rtol=1e-6)
    # Each step takes 0.125 times the gradient [4, 6] from weights of 0.5.
    assert recording.tensor("head.weight").tolist() == [[-1, -1.75]]
    assert recording.tensor("head.weight.grad", step=2).tolist() == [[4, 6]]  # by replay
    losses = [recording.step(n).tensor("sum_1:0").summary.mean for n in range(3)]
    assert losses == [5, -1.5, -8]
    assert "-1.5" in str(recording.run("trend loss")) + str(recording.run("steps"))


def test_a_watchpoints_hits_and_a_dump():
    recording = tdbg.open(KEPT / "harmed")
    (hit,) = recording.run("report").data["hits"]
    assert (hit["tensor"], hit["steps"], hit["line"]) == ("body/mm_1:0", [[0, 3]], 14)
    assert (hit["readings"][0]["measured"], hit["readings"][0]["threshold"]) == (16, 10)
    assert recording.tensor("sqrt_1:0", step=1).tolist() == [[1, 2], [3, 4]]
    with pytest.raises(tdbg.ValueUnavailable):  # So only the dump can have given those.
        recording.tensor("add_1:0", step=1)


def test_an_error_and_a_finding():
    report = tdbg.open(KEPT / "failed").run("report").data
    assert (report["status"], report["error"]["type"]) == ("error", "RuntimeError")
    (finding,) = report["findings"]
    assert (finding["kind"], finding["tensor"], finding["line"]) == (
        "no_gradient",
        "body.weight",
        14,
    )


def test_hashes_tell_where_two_runs_part():
    found = tdbg.diff(KEPT / "harmed", KEPT / "failed").data
    assert (found["first"]["step"], found["first"]["node"], found["first"]["line"]) == (
        0,
        "mul_1",
        26,
    )
    found = tdbg.diff(KEPT / "harmed", KEPT / "harmed").data
    assert (found["same"], found["certainty"]) == (True, "exact")


def test_a_job_names_the_rank_that_bore_the_value():
    recording = tdbg.open(KEPT / "job")
    origin = recording.origin
    assert (recording.ranks, origin.rank, origin.step, origin.line) == ([0, 1], 1, 2, 13)
    assert "Rank 1 gave it to an all_reduce with rank 0" in str(recording.run("report"))
    for rank in recording.ranks:  # The gradients 4 and 8 are summed.
        weight = tdbg.open(KEPT / "job", rank=rank).tensor("weight", step=2)
        assert weight.tolist() == [[1 - 2 * 1.5] * 2]


def test_they_hold_no_path_of_a_real_machine():
    paths = set()
    for file in (path for path in KEPT.rglob("*") if path.is_file()):
        texts = [file.read_bytes()]
        for section in segment.read(file).sections if file.suffix == ".seg" else ():
            try:
                texts.append(segment.inflate(section))
            except (ValueError, zlib.error):
                continue
        paths.update(re.findall(rb"(?<![\w/.:-])/[a-z]+/[\w.-]+", b"\n".join(texts)))
    assert paths == {b"/home/user", b"/opt/python"}
