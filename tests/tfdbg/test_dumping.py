"""What a PyTorch program dumps, and under which names."""

import collections
import json

import numpy as np
import pytest
import torch

import tdbg
from tdbg.analysis.replaying.replay import Replayer
from tdbg.recording import folder
from tdbg.recording.part import Part
from tdbg.tfdbg import events, graphs, wire

TRAINING = """
    import torch
    from torch import nn

    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(20, 30), nn.ReLU(inplace=True), nn.Dropout(), nn.Linear(30, 1))
    optimizer = torch.optim.Adam(model.parameters(), foreach=True)
    seen = []
    for step in range(4):
        x = torch.rand(16, 20)
        optimizer.zero_grad()
        loss = model(x).square().mean()  # loss
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.01)
        weight, bias = model[0].weight, model[0].bias
        seen.append([t.tolist() for t in (x, weight, bias, weight.grad)])
        optimizer.step()
        if step == 1:
            with torch.no_grad():
                for _ in range(2):
                    model(x)
    trained = weight.tolist()
"""


@pytest.fixture
def dumps():
    received = []
    tdbg.set_dump_callback("test", received.append)
    yield received
    tdbg.set_dump_callback("test", None)


@pytest.fixture
def dumping(train, dumps):
    return lambda dump, body="y = x", **more: train(body, dump=dump, to="memcbk://test", **more)


def runs_of(run):
    (path,) = folder.parts(run.folder)
    return Part(path).runs


def by_name(dumps, step):
    return {dump.name: dump.values for dump in dumps if dump.step == step}


@pytest.mark.parametrize("options", [{"engine": "native"}, {"engine": "python"}, {"light": True}])
def test_everything_is_dumped_as_the_recording_names_it(record_script, dumps, options):
    run = record_script(TRAINING, dump="*", to="memcbk://test", **options)
    assert "dropped" not in run.stderr
    for step, (x, weight, bias, gradient) in enumerate(run.variables["seen"]):
        assert [d.name for d in dumps if d.step == step] == run.recording.tensor_names(step)
        values = by_name(dumps, step)
        assert (values["0.weight"].tolist(), values["0.weight.grad"].tolist()) == (weight, gradient)
        # The rectifier has overwritten it since.
        expected = np.array(x) @ np.array(weight).T + bias
        np.testing.assert_allclose(values["0/addmm_1:0"], expected, atol=1e-5)
        assert expected.min() < 0
    assert run.variables["trained"] == record_script(TRAINING).variables["trained"]


def test_weights_and_gradients_go_by_their_own_names_with_no_replay(
    record_script, dumps, monkeypatch
):
    replayed, hold = [], Replayer.hold
    monkeypatch.setattr(Replayer, "hold", lambda s, t, **k: replayed.append(t) or hold(s, t, **k))
    run = record_script(TRAINING, dump=["0.weight", "0.w*.grad:0"], to="memcbk://test")
    assert [(dump.name, dump.values.tolist()) for dump in dumps] == [
        pair
        for _, weight, _, gradient in run.variables["seen"]
        for pair in [("0.weight", weight), ("0.weight.grad", gradient)]
    ]
    assert {(dump.node, dump.slot) for dump in dumps} == {("0.weight", 0), ("0.weight.grad", 0)}
    assert not replayed


def test_slots_several_ops_and_several_urls(dumping, dumps):
    other = []
    tdbg.set_dump_callback("other", other.append)
    both = tdbg.TensorWatch("max_1", 1, ["DebugIdentity", "DebugNanCount"], ["memcbk://other"])
    options = tdbg.DebugOptions([both, tdbg.TensorWatch("max_?")], global_step=100)
    dumping(options, "y = x.max(1).values")
    tdbg.set_dump_callback("other", None)

    def keys(received):
        return [(d.node, d.slot, d.debug_op) for d in received if d.step == 103]

    assert keys(other) == [("max_1", 1, "DebugIdentity"), ("max_1", 1, "DebugNanCount")]
    assert keys(dumps) == [("max_1", 0, "DebugIdentity"), *keys(other)]


@pytest.mark.parametrize("light", [False, True])
def test_counts_bounds_and_muting(dumping, dumps, light, small_is_unread):
    body = "z = torch.tensor([0.0, 1.0, 5.0, 1.0]) / torch.tensor([step % 2, 1, 1, -1]); y = x"
    muted, bounded = (
        f"DebugNumericSummary({a})" for a in ("mute_if_healthy=true", "upper_bound=5")
    )
    dumping(f"div_1:0:DebugNanCount,{muted},{bounded}", body, light=light)
    nan, healthy = ([d.values.tolist() for d in dumps if d.step == step] for step in (2, 3))
    assert nan == [
        [1],
        pytest.approx([1, 4, 1, 0, 1, 0, 2, 0, -1, 5, 5 / 3, 56 / 9, 1, 1, 4]),
        pytest.approx([1, 4, 1, 0, 1, 0, 1, 1, -1, 5, 5 / 3, 56 / 9, 1, 1, 4]),
    ]
    assert healthy == [[0], [1, 4, 0, 0, 1, 1, 1, 1, -1, 5, 1.25, 5.1875, 1, 1, 4]]


def test_an_op_that_does_not_fit_is_told_unless_tolerated(dumping, dumps):
    body = "torch.complex(x, x); y = x"
    assert "dropped" not in dumping("complex_*::DebugNanCount", body).stderr
    said = dumping("complex_1::DebugNanCount", body).stderr
    assert "4 dumps were dropped: DebugNanCount does not take a tensor of type complex64" in said
    assert not dumps


def test_odd_tensors(dumping, dumps):
    body = """
        torch.empty(2, 3), x[:0].half(), x.bfloat16(), torch.ones(1).expand(2, 2)
        x.to_sparse(), large[step], torch.zeros(2, device="meta")
        y = x
    """
    run = dumping("*", body, setup="large = torch.arange(300_000.0).reshape(-1, 3).numpy()\n"
                  "large = torch.from_numpy(large)")  # fmt: skip
    values = by_name(dumps, 2)
    assert values["empty_1:0"] is None and values["zeros_1:0"] is None
    assert (values["to_copy_1:0"].dtype, values["to_copy_1:0"].shape) == (np.float16, (0, 4))
    assert values["to_copy_2:0"].dtype.name == "bfloat16"
    assert values["expand_1:0"].tolist() == [[1, 1], [1, 1]]
    assert values["select_1:0"].tolist() == [6, 7, 8]
    assert "to_sparse_1:0" in set(run.recording.tensor_names(2)) - set(values)


@pytest.mark.parametrize("keep_going", [False, True])
def test_the_step_that_does_harm_is_dumped(dumping, dumps, keep_going):
    run = dumping("*", "y = (h.abs() - 9 * (step == 2)).sqrt()", keep_going=keep_going)
    assert run.origin.step == 2 and max(dump.step for dump in dumps) == 2 + keep_going
    assert [d.name for d in dumps if d.step == 2] == run.recording.tensor_names(2)
    assert np.isnan(by_name(dumps, 2)[run.origin.tensor]).all()


def test_the_step_that_raises_is_dumped(dumping, dumps):
    dumping("addmm_1", "assert step < 2; y = x")
    assert [dump.step for dump in dumps] == [0, 1, 2]


def test_a_watch_that_never_matches_is_told(dumping):
    said = dumping(["admm_1", "addmm_1:3", "weight"]).stderr
    assert "tdbg: --dump admm_1 has matched nothing. Did you mean addmm_1" in said
    assert "tdbg: --dump addmm_1:3 has matched nothing, as no such node has a slot 3" in said
    assert "--dump weight" not in said


def test_a_step_larger_than_the_memory_is_replayed_piece_by_piece(dumping, dumps):
    body = """
        y = torch.rand(100, 100)
        for _ in range(60):
            y = y.sin()
        torch.ones(600, 600)
    """
    run = dumping(["sin_*", "ones_1"], body, max_memory="4MB")
    assert "4 dumps were dropped: a tensor exceeds a quarter of --max-memory" in run.stderr
    assert len(dumps) == 4 * 60
    assert torch.equal(torch.tensor(dumps[-2].values).sin(), torch.tensor(dumps[-1].values))


def test_a_step_of_many_blocks_keeps_its_names(dumping, dumps, monkeypatch):
    monkeypatch.setattr("tdbg.capture.recorder._SHORT_BLOCK", 3)
    body = """
        with torch.no_grad():
            for _ in range(25 * (step == 2)):
                model(x).neg()
        y = x
    """
    run = dumping("*", body)
    assert [d.name for d in dumps if d.step == 2] == run.recording.tensor_names(2)


def test_with_no_url_dumps_go_into_the_recording_with_their_graph(record_script):
    run = record_script(TRAINING, dump="0.weight.grad")
    stored, step = runs_of(run)[2], run.recording.step(2)
    (dump,), (graph,) = stored.dumps, stored.graphs.values()
    assert dump.contents().array.tolist() == run.variables["seen"][2][3]
    assert (dump.key.node, dump.key.slot) == ("0.weight.grad", 0)
    assert (stored.facts.framework, stored.facts.losses) == ("torch", ["mean_1:0"])
    assert {"mean_1:0", stored.facts.names["3.bias.grad"]} < set(stored.facts.output_names)

    nodes = {node.name: node for node in wire.decode(graphs.GraphDef, graph()).node}
    assert list(nodes) == [*(node.name for node in step.nodes), "0.weight.grad"]
    assert nodes["0.weight.grad"].input == [stored.facts.names["0.weight.grad"]]
    assert nodes["0/addmm_1"].input == ["0.bias", "rand_1", "0/t_1"]
    attributes = {a.key: a.value for a in nodes["gradients/1/threshold_backward_1"].attr}
    assert (attributes["_stage"].i, attributes["_forward"].s) == (3, b"1/relu_1")
    assert json.loads(bytes(attributes["_arguments"].s)) == ["$in", "$in", 0, None]
    assert graph() != runs_of(run)[3].graphs[dump.key.device]()  # Adam's rates differ.

    log = wire.decode(events.CallTraceback, stored.traceback()).graph_traceback
    strings = {entry.key: entry.value for entry in log.id_to_string}
    for name in ("0/addmm_1", "gradients/1/threshold_backward_1"):
        (traces,) = [entry.code_def.traces for entry in log.log_entries if entry.name == name]
        last = [trace for trace in traces if strings[trace.file_id] == str(run.script)][-1]
        assert last.lineno == run.line_marked("loss") and "# loss" in strings[last.line_id]


def test_the_recording_stays_within_its_budget(train):
    run = train("y = torch.rand(180, 200)", dump="rand_1", max_disk="1MB")
    assert list(runs_of(run)) == [1, 2, 3] and folder.size(run.folder) < 10**6
    assert "the dumps of the first step made room" in run.stderr
    run = train("y = torch.rand(400, 400)", dump="rand_1", max_disk="1MB")
    assert "4 dumps to the recording were dropped: one step's dumps exceed half" in run.stderr
    assert not any(stored.is_complete for stored in runs_of(run).values())


def test_passes_that_turn_out_to_be_setup_leave_no_steps_behind(record_script):
    source = """
        import torch
        model, x = torch.nn.Linear(2, 2), torch.ones(2)
        with torch.no_grad():
            for _ in range(5):
                model(x)
        optimizer = torch.optim.SGD(model.parameters())
        for _ in range(2):
            model(x).sum().backward()
            optimizer.step()
    """
    run = record_script(source, dump="*")
    assert list(runs_of(run)) == [0, 1]
    for number, stored in runs_of(run).items():
        counts = collections.Counter(dump.key[1:3] for dump in stored.dumps)
        assert set(counts.values()) == {1}
        for dump in stored.dumps:
            name = stored.facts.names.get(dump.key.node, f"{dump.key.node}:{dump.key.slot}")
            node, slot = name.split(":")
            tensor = run.recording.step(number).node(node).outputs[int(slot)]
            assert tensor.shape == dump.header().shape
