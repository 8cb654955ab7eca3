"""Where steps begin and end, for the ways in which people write a training loop."""

import textwrap

import pytest

PRELUDE = """
import torch, tdbg
from torch import nn
a, b, x = nn.Linear(2, 2), nn.Linear(2, 2), torch.ones(3, 2)
def sgd(model):
    return torch.optim.SGD(model.parameters(), lr=0.01)
def train(model, optimizer):
    optimizer.zero_grad()
    model(x).sum().backward()
    optimizer.step()
"""

LOOPS = {
    "plain": (5, "o = sgd(a)\nfor _ in range(5): train(a, o)"),
    "unrolled": (3, "o = sgd(a)\ntrain(a, o)\ntrain(a, o)\ntrain(a, o)"),
    "two updates in a turn": (6, "o = sgd(a)\nfor _ in range(3):\n train(a, o)\n train(a, o)"),
    "while": (
        4,
        "o, n = sgd(a), 0\nwhile True:\n y = x + 1\n if n == 4: break\n train(a, o)\n n += 1",
    ),
    "accumulation": (
        3,
        "o = sgd(a)\nfor i in range(12):\n a(x).sum().backward()\n if i % 4 == 3: o.step()",
    ),
    "optimizers in turn": (
        4,
        "o, p = sgd(a), sgd(b)\nfor _ in range(4):\n train(a, o)\n train(b, p)",
    ),
    "a loop over the optimizers": (
        4,
        "pairs = [(a, sgd(a)), (b, sgd(b))]\nfor _ in range(4):\n for m, o in pairs: train(m, o)",
    ),
    "one backward for two optimizers": (
        4,
        "both = [sgd(a), sgd(b)]\nfor _ in range(4):\n b(a(x)).sum().backward()\n"
        " for o in both: o.step()",
    ),
    "one loop after another": (
        5,
        "o, p = sgd(a), sgd(b)\nfor _ in range(2): train(a, o)\nfor _ in range(3): train(b, p)",
    ),
    "evaluation before, between and after": (
        4,
        "a(x)\nb(x)\no = sgd(a)\nfor _ in range(2):\n for _ in range(2): train(a, o)\n"
        " for _ in range(3): a(x)\nfor _ in range(3):\n with torch.no_grad(): a(x)",
    ),
    "a closure": (
        3,
        "o = torch.optim.LBFGS(a.parameters(), max_iter=3)\ndef closure():\n o.zero_grad()\n"
        " loss = a(x).square().sum()\n loss.backward()\n return loss\n"
        "for _ in range(3): o.step(closure)",
    ),
    "a subclass that calls super": (
        3,
        "class Mine(torch.optim.SGD):\n def step(self): return super().step()\n"
        "sgd(b)\no = Mine(a.parameters(), lr=0.1)\nfor _ in range(3): train(a, o)",
    ),
    "skipped by a scaler": (
        3,
        "o, s = sgd(a), torch.amp.GradScaler('cpu', init_scale=1e38)\nfor _ in range(3):\n"
        " o.zero_grad()\n s.scale(a(x).sum() * 1e3).backward()\n s.step(o)\n s.update()",
    ),
    "no optimizer": (
        4,
        "for _ in range(4):\n b(a(x) + a(x)).sum().backward()\n with torch.no_grad():\n"
        "  a.weight -= 0.01 * a.weight.grad",
    ),
    "an optimizer that only clears": (
        4,
        "o = sgd(a)\nfor _ in range(4):\n o.zero_grad()\n a(x).sum().backward()\n"
        " a.weight.data.sub_(a.weight.grad)",
    ),
    "no backward": (4, "with torch.no_grad():\n for _ in range(2):\n  a(x)\n  b(x).argmax()"),
    "no model": (1, "for _ in range(3): x.exp()"),
    "told at the end": (
        3,
        "o = sgd(a)\nfor _ in range(3):\n train(a, o)\n train(a, o)\n tdbg.step()",
    ),
    "told at the start": (
        3,
        "o = sgd(a)\nfor _ in range(3):\n tdbg.step()\n train(a, o)\n train(a, o)",
    ),
}


@pytest.mark.parametrize(("steps", "loop"), LOOPS.values(), ids=LOOPS)
def test_steps_are_counted_as_the_author_would(record_script, steps, loop):
    run = record_script(PRELUDE + loop)
    assert (run.report["status"], run.report["steps"]) == ("ok", steps), run.text


def test_what_follows_the_update_in_the_same_turn_belongs_to_its_step(record_script):
    loop = """
        o = sgd(a)
        for step in range(5):
            train(a, o)
            with torch.no_grad():
                a.weight /= torch.tensor(float(step != 3))  # origin
    """
    run = record_script(PRELUDE + textwrap.dedent(loop))
    assert (run.origin.step, run.origin.phase) == (3, "optimizer")
    assert run.origin.line == run.line_marked("origin")


def test_an_optimizer_from_before_the_recording_is_known(tmp_path):
    import torch

    import tdbg

    model = torch.nn.Linear(2, 2)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    with tdbg.record(tmp_path / "r"):
        for _ in range(2):
            for _ in range(3):
                model(torch.ones(2)).sum().backward()
            optimizer.step()
    assert "2 steps" in repr(tdbg.open(tmp_path / "r"))


def test_a_step_too_long_for_memory_is_cut_and_still_gets_its_origin(record_script):
    loop = """
        o = sgd(a)
        for step in range(2):
            h = a(x)
            for t in range(4000):
                h = (h * (step - 2) if t == 5 else h).abs() + 0
                if (step, t) == (1, 10):
                    h = (-h).sqrt()  # origin
            h.sum().backward()
            o.step()
    """
    run = record_script(PRELUDE + textwrap.dedent(loop), max_memory="20MB")
    assert (run.origin.step, run.origin.line) == (1, run.line_marked("origin"))


def test_what_precedes_the_training_loop_is_setup_also_inside_a_loop_over_seeds(record_script):
    loop = """
        for seed in range(2):
            data = torch.arange(6.0, 0, -1).sub(3).log()  # origin
            o = sgd(a)
            for value in data:
                a(x * value).sum().backward()
                o.step()
    """
    run = record_script(PRELUDE + textwrap.dedent(loop))
    assert (run.origin.step, run.origin.phase, run.origin.node) == (3, "input", "setup/log_1")


def test_explicit_steps_count_in_a_loop_with_no_model(record_script):
    run = record_script("""
        import torch, tdbg
        x = torch.ones(3)
        for _ in range(5):
            x = (x * 2).sqrt()
            tdbg.step()
    """)
    assert run.report["steps"] == 5
    assert all("sqrt_2:0" not in run.recording.tensor_names(step) for step in range(5))


def test_the_scaling_of_a_later_micro_batch_is_forward(record_script):
    run = record_script("""
        import torch
        w = torch.nn.Parameter(torch.ones(2))
        optimizer, scaler = torch.optim.SGD([w], lr=0.1), torch.amp.GradScaler("cpu")
        for _ in range(2):
            scaler.scale(w.sum()).backward()
        scaler.step(optimizer)
    """)
    assert [
        node.phase for node in run.recording.step().nodes if node.op == "mul" and not node.forward
    ] == ["forward"] * 2
