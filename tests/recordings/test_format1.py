"""Every later version must read these recordings as they are. If this fails, mend the reader."""

import dataclasses
import json
import re
import zlib
from pathlib import Path

import numpy as np
import pytest

import tdbg
from tdbg.analysis.verdict import Verdict
from tdbg.model.op import Kind, Trait
from tdbg.recording import digests, folder, ranks, segment
from tdbg.recording.part import Part

KEPT = Path(__file__).with_name("format1")
PROJECT = "/home/user/project"
STEPS = {"harmed": 4, "failed": 4, "stopped": 4, "heard": 2, "job": 3, "relayed": 3, "long": 1}
NAMES = """
    input/tensor_1 input/stack_1 input/next_batch_1 empty_1 detach_1 full_1 input/tensor_2 sum_1
    input/tensor_3 sum_2 input/tensor_4 sum_3 input/tensor_5 sum_4 gain seen select_1 add_1 rand_1
    mul_1 mul_2 pow_1 reread_1 add_2 add_3 sum_5 gradients/ones_like_1 gradients/expand_1
    gradients/recomputed/detach_1 gradients/recomputed/pow_1 gradients/pow_1 gradients/mul_1
    gradients/mul_2 gradients/detach_1 gradients/mul_3 gradients/sum_1 gradients/view_1
    gradients/detach_2 gain.momentum_buffer optimizer/mul_1 optimizer/add_1 optimizer/add_2
"""


@pytest.fixture(autouse=True)
def no_last_resort(monkeypatch):
    monkeypatch.setenv("TDBG_DEBUG", "1")


def part_of(name, rank=0):
    return Part(folder.parts(KEPT / name)[rank])


def by_name(record, names):
    """A row's items are stored by position, so this fails if two fields change places."""
    return [getattr(record, name) for name in names.split()]


@pytest.mark.parametrize("name", STEPS)
def test_every_file_is_sound_and_every_step_is_read(name):
    assert tdbg.open(KEPT / name).run("report --full").data["damage"] == []
    for part in map(Part, folder.parts(KEPT / name)):
        assert part.kept_steps == list(range(STEPS[name]))
        assert all(part.step(number).tensors for number in part.kept_steps) and not part.damage


def test_names_count_the_blocks_that_a_long_step_has_lost():
    names = [node.name for node in part_of("long").step(0).nodes() if node.op == "neg"]
    assert len(names) < 1000 and names[-1] == "gradients/neg_1000"


def is_within(stored, read):
    if isinstance(stored, dict):
        return all(key in read and is_within(each, read[key]) for key, each in stored.items())
    if isinstance(stored, list):
        return len(stored) <= len(read) and all(map(is_within, stored, read))
    return stored == read


@pytest.mark.parametrize("name", STEPS)
def test_no_stored_key_is_dropped(name):
    """A reader ignores unknown keys, so a field that is renamed would quietly get its default."""
    for part in map(Part, folder.parts(KEPT / name)):
        pairs = [(segment.read(part.path / folder.STATUS).header, part.status)]
        if part.harm:
            pairs.append((segment.read(part.path / folder.HARM).header, part.harm))
            pairs.append((part.verdict(), Verdict.from_json(part.verdict())))
        if part.tallies:
            stored = segment.load_json(segment.read(part.path / folder.HITS).sections[0])
            pairs += zip(stored, part.tallies, strict=True)
        for stored, record in pairs:
            read = json.loads(json.dumps(dataclasses.asdict(record)))
            read |= {key: [*read[key].values()] for key in ("streaks", "gaps") if key in read}
            assert is_within(stored, read)


def test_the_names_that_the_reader_derives():
    part = part_of("stopped")
    assert [node.name for node in part.step(2).nodes()][:42] == NAMES.split()
    first = [node.name for node in part.step(0).nodes()]
    assert first[:4] == [
        "setup/lift_fresh_1",
        "setup/zeros_1",
        "setup/arange_1",
        "setup/lift_fresh_2",
    ]
    assert {"body/mm_1", "gradients/head/t_3"} <= {
        n.name for n in part_of("harmed").step(2).nodes()
    }
    named = part.step(2).tensors
    assert named["gain.grad"].own_name == "gain.grad" and named["gain:0"] is named["gain"]


def test_the_kinds_traits_places_and_facts_of_nodes():
    part = part_of("stopped")
    nodes = {node.name: node for node in part.step(2).nodes()}
    kinds = {"sum_1": Kind.COMPUTE, "select_1": Kind.VIEW, "gain": Kind.LEAF}
    kinds |= {"reread_1": Kind.REREAD, "input/next_batch_1": Kind.OPAQUE, "empty_1": Kind.ALLOCATE}
    assert {name: nodes[name].kind for name in kinds} == kinds
    traits = {"mul_2": Trait.POINTWISE, "sum_1": Trait.REDUCTION, "rand_1": Trait.RANDOM}
    traits |= {"gradients/ones_like_1": Trait.SHAPE_ONLY}
    assert all(trait in nodes[name].site.traits for name, trait in traits.items())
    phases = [
        nodes[name].phase for name in ("input/stack_1", "pow_1", "gradients/recomputed/pow_1")
    ]
    assert [*phases, nodes["optimizer/add_1"].phase] == [
        "input",
        "forward",
        "backward",
        "optimizer",
    ]

    product = nodes["mul_2"]
    assert (product.site.target, nodes["gradients/mul_3"].forward) == ("aten::mul.Tensor", product)
    assert dict(product.operands())["other"].name == "gain"
    assert nodes["optimizer/add_2"].kwargs == {"alpha": -0.125}
    assert by_name(product.location, "line end_line column end_column") == [16, 16, 40, 53]
    assert by_name(product.location, "function is_user") == ["forward", True]
    source = part.sources[product.location.file]
    assert (source.host, source.size) == ("host", len("\n".join(source.lines)) + 1)
    assert source.lines[15][40:53] == "x * self.gain" and source.modified > 10**9

    block = product.block
    assert ([t.name for t in block.losses], block.batches[0]) == (["sum_5:0"], (16, 1))
    assert [tensor.name for tensor in block.tensors if tensor.deliberate] == ["full_1:0"]
    assert part.tensor(nodes["input/tensor_5"].outputs[0].earlier[0]).name == "copy_1:0"
    (note,) = part.step(0).blocks[-1].notes
    assert (note.position, note.frame.line) == (22, 28) and "invalid value" in note.message


def test_each_way_to_store_values_and_summaries():
    recording, part = tdbg.open(KEPT / "stopped"), part_of("stopped")
    wide, narrow, repeated = (recording.tensor(f"input/tensor_{n}:0", step=2) for n in (2, 3, 4))
    assert wide.tolist() == list(range(10_000))
    assert (narrow.dtype.name, narrow.tolist()) == ("bfloat16", [0.5, 3])
    assert repeated.tolist() == [[7] * 3, [8] * 3]
    tensors = part.step(2).tensors
    assert part.paged(tensors["input/tensor_2:0"]).span(8191, 8193).tolist() == [8191, 8192]
    layout = tensors["input/tensor_4:0"].layout
    assert by_name(layout, "dtype shape strides device") == ["int64", (2, 3), (1, 0), "cpu"]
    counts = "nan neg_inf pos_inf negative zero positive"
    assert by_name(tensors["full_1:0"].summary, counts) == [0, 2, 0, 0, 0, 0]
    assert by_name(tensors["input/tensor_5:0"].summary, counts) == [1, 0, 0, 0, 1, 0]
    weight = part_of("harmed").step(3).tensors["head.weight"].summary
    moments = "negative min max mean mean_abs variance"
    assert by_name(weight, moments) == [2, -1.75, -1, -1.375, 1.375, 0.375**2]
    assert part.history.series("optimizer/lr")[1].mean == 0.125
    assert part.history.series("gain")[0].max == 2


def test_a_stop_and_the_tallies_of_watchpoints():
    part = part_of("stopped")
    hit, (stopper, unchanged, unmatched) = part.halt.hit, part.tallies
    assert (part.status.ending, part.halt.watchpoint) == ("stopped", 1)
    assert by_name(hit, "step tensor op is_final") == [3, "gain.grad", "sum", False]
    fields = "parameter quantity measured relation threshold is_met"
    assert by_name(hit.readings[0], fields) == ["max_gt", "max", 6875, ">", 1000, True]
    assert (stopper.streaks["gain.grad"].first, stopper.misses) == (hit, 3)
    assert unchanged.gaps["gain"].reasons == ["no_previous"]
    assert unmatched.unmatched == {"scope=nowhere": []}


def test_what_a_listener_has_heard():
    recording = tdbg.open(KEPT / "heard")
    assert by_name(recording.origin, "step node op") == [1, "loss", "Log"]
    assert recording.tensor("x:0", step=1).tolist() == [-1, -1]
    run = part_of("heard").runs[1]
    assert by_name(run.facts, "global_step input_names output_names") == [7, ["x:0"], ["loss:0"]]
    fields = "device node slot debug_op time"
    assert by_name(run.dumps[1].key, fields) == ["/cpu:0", "loss", 0, "DebugIdentity", 12]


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


def test_a_new_run_gets_the_hashes_of_the_old_one(record_script):
    """Or it would seem to differ from each run of an earlier version."""
    old = part_of("harmed")
    source = "\n".join(old.sources[f"{PROJECT}/train.py"].lines)
    (new,) = folder.parts((run := record_script(source, hash=True, keep_going=True)).folder)
    ours, theirs = (digests.read(path, pytest.fail) for path in (new, old.path))
    assert ours.rows.tolist() == theirs.rows.tolist() and len(ours.rows) == 4
    assert (theirs.names, theirs.details[2].tolist()) == (["head.weight"], [1430279135])
    assert tdbg.diff(KEPT / "harmed", run.folder).data["same"]


def test_a_rank_with_no_harm_of_its_own_explains_what_it_sent():
    origin = tdbg.open(KEPT / "relayed").origin
    assert by_name(origin, "rank step node line") == [1, 1, "log_1", 11]
    (sent,) = (sender := part_of("relayed", 1)).status.exchange.sent
    assert by_name(sent, "has_nan is_deliberate source verdict") == [True, False, None, 0]
    fields = "group number kind step size"
    assert by_name(sent.call, fields) == ["0@0,1", 2, "broadcast", 1, "float32[1]"]
    replicas = ranks.read_replicas(sender.path)
    assert replicas.names == {"": ["weight"]}
    assert (replicas.backward_at.line, replicas.update_at.line) == (15, 16)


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
        # In a protocol buffer, the byte before a path may look like a letter.
        assert not re.search(rb"/(tmp|root|usr|var|Users)/", b"\n".join(texts)), file
    assert paths == {b"/home/user", b"/opt/python"}
