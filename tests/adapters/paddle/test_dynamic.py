"""What is particular to dynamic mode: its operators, its hooks, and what replay refuses."""

import gc
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import paddle
import pytest

from tdbg.analysis.job import Job
from tdbg.analysis.replaying.replay import Replayer
from tdbg.errors import ValueUnavailable
from tdbg.frameworks.paddle import replay
from tdbg.frameworks.paddle.cells import Cells, Forward

HERE = Path(__file__).parent
TRAINING = """
    import paddle
    w = paddle.create_parameter([3], "float32")
    w.set_value(paddle.full([3], 2.0))
    optimizer = paddle.optimizer.SGD(0.01, parameters=[w])
    {}
    for step in range(3):
        x = paddle.to_tensor([1.0, 2.0, 3.0]) - (step == {})
        ({}).sum().backward()  # step
        optimizer.step()
        optimizer.clear_grad()
"""


def test_each_operator_is_one_node_with_its_operands_in_order(record_script):
    body = "(w + x) - (2 / w) * (x ** w) + (w @ x) + (-w)[0] + (x % 2) * (w > x).astype('float32')"
    run = record_script(TRAINING.format("", -1, body))
    lines = run.data("ir -p forward")["lines"]
    expected = "add divide pow multiply subtract matmul add scale getitem add remainder"
    expected += " greater_than cast multiply add sum"
    assert [line.split(" = ")[1].partition("(")[0] for line in lines][-16:] == expected.split()
    assert "{Out=['divide_1:0']} = divide(inputs={y=['w']}, x = 2)" in lines


def test_every_op_of_a_transformer_replays_to_its_summary(record_script):
    run = record_script(HERE / "healthy" / "transformer.py")
    part = Job(run.folder).part
    replayer, step = Replayer(part, part.status), part.step(11)
    replayer.sweep(tensors := [t for t in set(step.tensors.values()) if not t.layout.form])
    assert {"layer_norm_grad", "dropout", "einsum_grad", "adamw"} <= {n.op for n in step.nodes()}
    assert [tensor.name for tensor in tensors if replayer.failure(tensor)] == []


@pytest.mark.parametrize(
    "target",
    ["paddle::print", "paddle::_run_python_op", "grad::paddle::read_file", "method::_share_memory"],
)
def test_replay_runs_nothing_but_pure_ops(target):
    with pytest.raises(ValueUnavailable, match="is not a pure op"):
        replay.compute("forged_1", target, ["$in"], {}, [np.ones(2, "float32")])


def test_paddle_is_left_as_it_was(record_script):
    def parts():
        return paddle._C_ops.log, paddle.Tensor.__truediv__, paddle.static.Executor.run

    before = parts()
    run = record_script("import paddle; during = paddle._C_ops.log")
    assert run.variables["during"] is not before[0]
    assert parts() == before


def test_the_graph_of_a_forward_pass_is_freed_with_its_tensors(record_script):
    run = record_script("""
        import paddle, weakref
        w = paddle.create_parameter([3], "float32")
        hidden, hook = w * 2, lambda gradient: None
        hidden._register_grad_hook(hook)
        loss, held_by_graph = hidden.exp().sum(), weakref.ref(hook)
        del hidden, hook
        was_held = held_by_graph() is not None
        del loss
        is_held = held_by_graph() is not None
    """)
    assert (run.variables["was_held"], run.variables["is_held"]) == (True, False)


def test_a_graph_may_die_within_a_kernel_and_leaves_few_hooks(record_script):
    run = record_script("""
        import paddle
        w, kept = paddle.create_parameter([3], "float32"), paddle.zeros([3])
        for _ in range(1200):
            paddle.assign(w * 2, kept)  # This frees the last one's graph, without the GIL.
    """)
    assert run.exit_code == 0
    assert sum(type(thing) is Forward for thing in gc.get_objects()) < 900


def test_the_gradients_of_past_batches_are_let_go(record_script):
    run = record_script("""
        import gc, paddle
        from tdbg.frameworks.paddle.tracker import Entry
        w = paddle.create_parameter([3], "float32")
        optimizer, counts = paddle.optimizer.SGD(0.01, parameters=[w]), []
        for step in range(31):
            x = paddle.to_tensor([1.0, 2.0, 3.0], stop_gradient=False)
            (w * x).sum().backward()
            optimizer.step()
            optimizer.clear_grad()
            counts.append(sum(type(thing) is Entry for thing in gc.get_objects()))
    """)
    assert run.variables["counts"][30] < run.variables["counts"][5] + 10


def test_what_a_signal_handler_raises_in_a_backward_pass_gets_out(record_script, monkeypatch):
    hook = Cells._on_gradient
    monkeypatch.setattr(
        Cells, "_on_gradient", lambda *args: (signal.raise_signal(signal.SIGUSR1), hook(*args))
    )
    before = signal.signal(signal.SIGUSR1, handler := lambda *_: sys.exit(7))
    run = record_script(TRAINING.format("", -1, "w * x"))
    assert signal.signal(signal.SIGUSR1, before) is handler
    assert run.report["error"]["type"] == "SystemExit"


def test_ctrl_c_in_the_midst_of_lifting_the_taps_leaves_them_on(record_script):
    setup = """from tdbg.frameworks.paddle import taps
    def interrupt(*_):
        del taps.setattr
        raise KeyboardInterrupt
    taps.setattr = interrupt
    try:
        paddle.jit.to_static(lambda x: x, full_graph=True)(w)
    except KeyboardInterrupt:
        print("interrupted")"""
    run = record_script(TRAINING.format(setup, 2, "w / x"))
    assert (run.stdout, run.origin.step, run.origin.op) == ("interrupted\n", 2, "divide")


def test_a_graph_that_cannot_be_opened_is_named_once_and_still_stopped(record_script):
    setup = """@paddle.jit.to_static(full_graph=True)
    def f(a, b):
        paddle.static.Print(b)
        return a / b"""
    run = record_script(TRAINING.format(setup, 2, "f(w, x)"))
    assert (run.origin.step, run.origin.line) == (2, run.line_marked("step"))
    assert run.stderr.count("a to_static function cannot be opened, as its op print") == 1
    assert "paddle.jit.enable_to_static(False)" in run.words


def test_a_prompt_injects_into_the_running_program(standard, tmp_path):
    lines = ["run -f has_inf_or_nan", "inject log_1:0 0"]
    command = [sys.executable, "-m", "tdbg", "debug", "--json", "--out", tmp_path / "recording"]
    done = subprocess.run(
        [*command, *(word for line in lines for word in ("-c", line)), standard],
        env=os.environ | {"FAULT": "1", "TDBG_DEBUG": "1"},
        capture_output=True,
        text=True,
    )
    assert [json.loads(line)["ok"] for line in done.stdout.splitlines()] == [True] * 2, done.stdout
    assert done.returncode == 0, done.stderr
