"""An injection into a recording gives what the program gives when it is edited to do the same."""

import random

import numpy as np
import pytest

from tdbg.ui.shell import Shell

# `edit(t)` marks the tensor, whose name is beside each body.
BODIES = {
    "dropout": ("first/addmm_1", "y = model.last(F.dropout(edit(model.first(x)).tanh(), 0.5))"),
    "saved output": ("sigmoid_1", "y = model.last(edit(model.first(x).sigmoid()))"),
    "in place": (
        "first/addmm_1",
        "h = edit(model.first(x))\nh[:, 1].mul_(3)\nh.T[0].add_(1)\ny = model.last(h.relu_())",
    ),
    "a view, read through its base": (
        "select_1",
        "h = model.first(x)\nrows = h[2:]\nedit(h[:, 5])\nh[0].mul_(2)\n"
        "y = model.last(h).sum() + rows",
    ),
    "partly written memory": (
        "first/addmm_1",
        "h = edit(model.first(x))\nz = torch.empty(16, 96)\n"
        "z[:8] = h[8:]\nz[8:] = 1\ny = model.last(z)",
    ),
    "attention": (
        "first/addmm_1",
        "q = edit(model.first(x)).view(1, 2, 8, 96)[:, :, :2]\n"
        "y = model.last(F.scaled_dot_product_attention(q, q, q))",
    ),
}
EDIT = """\
def edit(tensor):
    if step == 2 and {is_edited}:
        tensor.data.mul_(0.5).add_(0.25)
    return tensor
"""


def edited(train, body, is_edited, **options):
    return train(EDIT.format(is_edited=is_edited) + body, **options)


@pytest.mark.parametrize("optimizer", ["foreach=False", "foreach=True"])
@pytest.mark.parametrize(("name", "body"), BODIES.values(), ids=BODIES)
def test_loss_gradients_and_weights_are_the_edited_programs(
    train, values_of, name, body, optimizer
):
    run, expected = (edited(train, body, so, optimizer=optimizer) for so in (False, True))
    stored = {path: path.read_bytes() for path in run.folder.rglob("*") if path.is_file()}
    run.data(f"inject {name} `{name}` * 0.5 + 0.25")
    run.data("step -t 999")
    assert values_of(run, "mean_1") == expected.variables["loss"].item()
    assert expected.variables["loss"] != run.variables["loss"]
    for key, weight in expected.variables["model"].named_parameters():
        np.testing.assert_array_equal(values_of(run, f"{key}.grad"), weight.grad.numpy())
        np.testing.assert_array_equal(values_of(run, key), weight.detach().numpy())
    assert stored == {path: path.read_bytes() for path in stored}


def test_only_what_depends_on_an_injection_is_computed_again(train):
    run = train("h = model.first(x)\ny = model.last(h.sin().exp() + h.cos().abs())")
    replayer = run.shell.cursor.values.replayer

    def ops_for(*lines):
        before = replayer.ops_run
        for line in lines:
            run.data(line)
        return replayer.ops_run - before

    assert ops_for("cont add_1") == 6
    assert ops_for("back -t 4", "step -t 4") == 0
    assert ops_for("inject sin_1 0", "cont add_1") == 2
    assert ops_for("inject abs_1 1", "cont add_1") == 1
    assert ops_for("uninject sin_1", "uninject abs_1", "cont add_1") == 0


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = h[h > 0]", "the shape of index_1:0 depends on the data"),
        ("y = h / h.max().item()", "div_1 takes the very number that"),
        ("z = h.detach().clone()\nz.numpy()[0] = 9\ny = h * z", "is no op that replay can run"),
    ],
)
def test_what_cannot_be_recomputed_is_said(train, error_of, body, message):
    run = train(f"h = model.first(x)\n{body}")
    run.data("inject first/addmm_1 1")
    moved = run.data("cont mean_1")
    assert moved["values"] is None and message in moved["why_no_values"]
    assert message in error_of(run, "pt mean_1")


@pytest.mark.parametrize(
    ("body", "caveat"),
    [
        ("y = h * 2 if h.sum() > 0 else h", "Python read gt_1:0"),
        ("y = h * torch.tensor(h.tolist())", "Data came in from Python after the change"),
    ],
)
def test_a_way_through_python_is_warned_of(train, body, caveat):
    run = train(f"h = model.first(x)\n{body}")
    assert caveat in run.data("inject first/addmm_1 1")["notes"][0]
    assert caveat in run.data("pt mean_1")["changed"]


def test_a_change_does_not_silently_stop_at_the_end_of_a_block(record_script, error_of):
    source = """
        import torch
        w = torch.nn.Parameter(torch.ones(4))
        x = w.exp()
        with torch.no_grad():
            for _ in range(6000):
                x = x.tanh()
        (w * x).sum().backward()
        torch.optim.SGD([w], lr=0.1).step()
    """
    run = record_script(source, max_memory="20MB")
    assert "several blocks" in run.data("inject setup/exp_1 0")["notes"][0]
    assert "earlier block" in error_of(run, "pt w.grad")


DEEP = """
    h = model.first(x.repeat(16, 1))
    for _ in range(24):
        h = F.dropout(h, 0.1).tanh()
    y = model.last(h)
"""


@pytest.mark.parametrize("seed", range(3))
def test_any_walk_in_little_memory_shows_what_a_fresh_stepper_would(train, seed):
    run, choose = train(DEEP, max_memory="3MB"), random.Random(seed)
    replayer = run.shell.cursor.values.replayer
    fresh = Shell(run.folder)
    fresh.cursor.values.replayer.memory = 10**9
    names = [t["name"] for t in run.data("lt")["tensors"] if not t["op"].startswith("empty")]
    targets = [name for name in names if name.startswith(("tanh", "last", "gradients/mul"))]
    overrides, at, count = {}, 0, run.data("lsn")["count"]
    for _ in range(16):
        name, times = choose.choice(targets), choose.randint(1, 60)
        lines = [f"back -t {times}", f"cont {choose.choice(names)}", f"inject {name} 0.{times}"]
        lines += [f"step -t {times}"] * (at < count) + [f"uninject {each}" for each in overrides][
            :1
        ]
        word, *rest = (line := choose.choice(lines)).split()
        moved = run.data(line)
        overrides |= {name: line} if word == "inject" else {}
        overrides.pop(rest[0] if word == "uninject" else "", None)
        expected_at = {"back": max(at - times, 0), "step": min(at + times, count)}
        at = moved["next_index"]
        assert at == expected_at.get(word, at)
        assert replayer.bytes_held <= 3 * 10**6
        for again in ("exit_stepper", *overrides.values(), *[f"step -t {at}"] * bool(at)):
            fresh.run(again)
        for shown in filter(names.__contains__, (moved["name"], choose.choice(names))):
            found, wanted = (shell.run(f"pt -a {shown}") for shell in (run.shell, fresh))
            np.testing.assert_array_equal(found.data["values"], wanted.data["values"])
    assert fresh.cursor.values.replayer.bytes_held > 3 * 10**6
