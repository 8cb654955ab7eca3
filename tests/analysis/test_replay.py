"""Replay gives what the program computed, says when it does not, and runs only pure ops."""

import dataclasses
import json
import warnings

import numpy as np
import pytest
import torch

from tdbg.analysis.job import Job
from tdbg.analysis.replaying.replay import Replayer
from tdbg.errors import ValueUnavailable
from tdbg.recording import blocks
from tdbg.recording.segment import deflate, dump_json, inflate

BODIES = {
    "dropout": "z = F.dropout(h, 0.5)",
    "views": "z = h.T[1:, ::2].expand(2, 2, 4)",
    "in place": "z = h.clone()\nz[:, 1].mul_(3)\nz.T[0].add_(1)\nz[2:4].relu_()",
    "foreach": "a, z = h.detach().clone(), x.clone()\ntorch._foreach_mul_([a, z], [2.0, 3.0])",
    "batch norm": "z = norm(h) + norm.running_var",
    "bfloat16": "with torch.autocast('cpu', torch.bfloat16):\n    z = model(x).tanh()",
}


def tensor_of(run, name):
    part = Job(run.folder).part
    return part, part.step(3).tensors[name]


@pytest.mark.parametrize("body", BODIES.values(), ids=BODIES)
def test_replay_gives_the_very_values_of_the_program(train, body):
    run = train(f"{body}\ny = z.cos().float()", "norm = nn.BatchNorm1d(3)")
    replayed = run.recording.tensor("cos_1:0", 3).astype(np.float32)
    np.testing.assert_array_equal(replayed, run.variables["y"].detach().numpy())


def test_replay_gives_the_gradient_that_the_optimizer_got(train):
    run = train("y = F.dropout(h, 0.5) ** 2")
    gradient = run.variables["model"].weight.grad.numpy()
    np.testing.assert_array_equal(run.recording.tensor("weight.grad", 3), gradient)


def test_a_replay_that_differs_from_the_record_is_refused_and_placed(train):
    part, tensor = tensor_of(train("y = h.cos() * 2"), "mul_1:0")
    cosine = tensor.node.inputs[0].node
    cosine.site = dataclasses.replace(cosine.site, target="aten::sin.default")
    with pytest.raises(ValueUnavailable, match=r"other values for mul_1:0 .* beginning at cos_1:0"):
        Replayer(part, part.status).value(tensor)


@pytest.mark.parametrize("line", ["pt clone_1", "cont clone_1", "whatif addmm_1 0"])
def test_a_forged_recording_cannot_make_replay_touch_a_file(train, tmp_path, line):
    run, victim = train("y = h.clone()"), tmp_path / "victim"
    for path in run.folder.rglob("ops-*.seg"):
        blocks.write(path, [forged(block, victim) for block in blocks.read(path)])
    try:
        said = str(run.data(line))
    except ValueUnavailable as error:
        said = str(error)
    assert "clone_1 is not a pure tensor op" in said
    assert not victim.exists()


def forged(block, victim):
    """Its `clone` becomes a call that makes a file, and still claims to be pure."""
    sections = list(block.sections)
    sites, arguments = (json.loads(inflate(sections[at])) for at in (0, 3))
    for at, number in enumerate(sites["column"]):
        if (site := sites["sites"][number])[0] == "clone":
            site[1] = "aten::from_file.default"
            arguments[at] = [str(victim), True, 24, {}]
    sections[0], sections[3] = deflate(dump_json(sites)), deflate(dump_json(arguments))
    return block._replace(sections=sections)


@pytest.mark.parametrize(
    "target", ["aten::from_file.default", "prims::cos.default", "os.getcwd", "aten::__class__.mro"]
)
def test_a_forged_op_is_not_run(train, target):
    part, tensor = tensor_of(train("y = h.cos()"), "cos_1:0")
    tensor.node.site = dataclasses.replace(tensor.node.site, target=target)
    with pytest.raises(ValueUnavailable, match="not a pure tensor op"):
        Replayer(part, part.status).value(tensor)


CHAIN = "z = x.clone()\nv = z.T\nz.add_(1)\nz.mul_(2)\nz.sub_(3)\ny = h + z.sum()"


def test_writes_in_place_change_no_value_that_is_held_or_was_given_out(train):
    part, last = tensor_of(train(CHAIN), "sub_1:0")
    chain = [last]
    while chain[-1].node.op != "clone":
        chain.append(chain[-1].node.inputs[0])
    expected = [Replayer(part, part.status).value(tensor).copy() for tensor in chain]
    for tensor, values in zip(chain, expected, strict=True):
        replayer = Replayer(part, part.status)
        given, held = replayer.value(tensor), replayer.hold(tensor)
        replayer.sweep(part.step(3).tensors.values())
        np.testing.assert_array_equal(given, values)
        np.testing.assert_array_equal(held, values)
        assert not any(map(replayer.failure, chain))
    replayer = Replayer(part, part.status)
    replayer.prefetch(chain)
    for tensor, values in zip(chain, expected, strict=True):
        np.testing.assert_array_equal(replayer.value(tensor), values)


def test_a_cancelled_replay_leaves_the_process_as_it_was_and_can_go_on(train):
    run = train(f"{CHAIN}\ny = F.dropout(y, 0.5).cos()")
    part, tensor = tensor_of(run, "cos_1:0")
    part.status.threads = torch.get_num_threads() + 1

    def state():
        random = torch.get_rng_state().tolist()
        return torch.get_num_threads(), torch.is_grad_enabled(), random, list(warnings.filters)

    def cancel(done, total):
        if stops and done == total - stops[-1]:
            stops.pop()
            raise KeyboardInterrupt

    before, stops = state(), [1, 3, 6]
    replayer = Replayer(part, part.status, cancel)
    while stops:
        with pytest.raises(KeyboardInterrupt):
            replayer.value(tensor)
        assert state() == before
    np.testing.assert_array_equal(replayer.value(tensor), run.variables["y"].detach().numpy())
    assert state() == before
