"""What is particular to static programs: their text, their replay, and what cannot be opened."""

import re
import textwrap
from pathlib import Path

import numpy as np
import paddle
import pytest

from tdbg.analysis.job import Job
from tdbg.analysis.replaying.replay import Replayer
from tdbg.frameworks.paddle import ops
from tdbg.frameworks.paddle.static.equivalents import EQUIVALENTS

HERE = Path(__file__).parent
PROGRAM = """\
import contextlib
import numpy as np
import paddle
import paddle.nn.functional as F

paddle.seed(0)
paddle.enable_static()
with {guard}(), paddle.static.scope_guard(paddle.static.Scope()):
    main, startup = paddle.static.Program(), paddle.static.Program()
    with paddle.static.program_guard(main, startup):
        x = paddle.static.data("x", [8, 4], "float32")
        count = paddle.static.data("count", [8, 1], "float32")
        h = paddle.static.nn.fc(x, 4)
{body}
        loss = paddle.mean(y)
        paddle.optimizer.{optimizer}(1e-2).minimize(loss)
    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(startup)
    for step in range({steps}):
        feed = dict(x=np.random.default_rng(step).normal(size=(8, 4)).astype("float32"))
        feed["count"] = np.full((8, 1), step != 13, "float32")
        executor.run(main, feed=feed, fetch_list=[loss])  # run
"""
# Paddle's functions for most of these no longer work in the legacy IR.
LEGACY_OPS = """
    def op(kind, *operands, **attributes):
        block, inputs = main.global_block(), dict(zip("XY", operands))
        out = block.create_var(dtype="float32")
        block.append_op(type=kind, inputs=inputs, outputs={"Out": out}, attrs=attributes)
        return out

    p = op("sigmoid", h)
    unary = "abs acos asin atanh cos log log10 log1p log2 sin square exp reciprocal relu rsqrt sqrt"
    terms = [op(kind, p) for kind in [*unary.split(), "tanh", "gelu", "softmax", "log_softmax"]]
    terms += [op("pow", p, factor=3.0), op("clip", p, min=0.4, max=0.6), p * 2 + 1]
    terms += [op(f"reduce_{kind}", p, dim=[1]) for kind in ("sum", "max", "min")]
    terms += [p - h, p * h, h / p, p**h, paddle.where(x > 0, h, p), paddle.concat([h, p], 1)]
    terms += [p @ paddle.transpose(h, [1, 0]), h.reshape([4, 8]).unsqueeze(0).squeeze(0)[1:]]
    terms += [op("elementwise_max", h, p), op("elementwise_min", h, p)]
    y = paddle.add_n([paddle.mean(term) for term in terms])
"""


@pytest.fixture(autouse=True)
def dynamic_mode_afterwards():
    yield
    paddle.disable_static()


@pytest.fixture
def static(record_script):
    """`body` makes `y` from `h`. `count` is 1, but 0 in step 13."""

    def record(body, *, is_legacy=False, steps=15, optimizer="SGD"):
        guard = "paddle.pir_utils.OldIrGuard" if is_legacy else "contextlib.nullcontext"
        body = textwrap.indent(textwrap.dedent(body), " " * 8)
        source = PROGRAM.format(guard=guard, body=body, optimizer=optimizer, steps=steps)
        run = record_script(source)
        assert run.report["status"] != "error", run.text
        return run

    return record


def replayed_ops(run):
    """Those of step 0 that replay runs. Each must give what the executor gave."""
    part = Job(run.folder).part
    replayer = Replayer(part, part.status)
    nodes = [node for node in part.step(0).nodes() if node.site.target]
    for node in nodes:
        for tensor, again in zip(node.outputs, replayer.rerun(node, {}), strict=False):
            assert again.shape == tensor.layout.shape, tensor.name
            found = [again.min(), again.max(), again.mean(dtype="float64")]
            summary = tensor.summary
            expected = [summary.min, summary.max, summary.mean]
            np.testing.assert_allclose(found, expected, 1e-4, 1e-6, err_msg=tensor.name)
    return {node.op for node in nodes}


def test_ir_prints_a_legacy_program_as_paddle_does(static):
    body = """
        h = F.dropout(paddle.static.nn.batch_norm(h), 0.1)
        left, right = paddle.split(h, 2, axis=1)
        start = [paddle.zeros([1], "int64"), count * 1]
        _, c = paddle.static.nn.while_loop(lambda i, _: i < 1, lambda i, c: (i + 1, c / 2), start)
        y = left / count + right * c
    """
    run = static(body, is_legacy=True, steps=1, optimizer="Adam")
    theirs = [op._to_readable_code() for op in run.variables["main"].global_block().ops]
    added = re.compile(r"(^|} = )(tensor|feed|graph_run|fetch)\(")
    assert len(theirs) > 25
    assert [line for line in run.data("ir")["lines"] if not added.search(line)] == theirs


def test_a_step_shows_its_feeds_and_fetches(static):
    run = static("y = h * count")
    shown = run.data("run_info")["graph_run"]
    assert (list(shown["feeds"]), list(shown["fetches"])) == (["x", "count"], ["fetch_list[0]"])
    fed = run.recording.tensor(shown["feeds"]["x"])
    np.testing.assert_array_equal(fed, run.variables["feed"]["x"])


def test_ir_has_the_slots_and_attributes_of_pir(static):
    run = static("y = F.softmax(h @ h.T, axis=0) / count", steps=1)
    lines = run.data("ir")["lines"]
    for op in run.variables["main"].global_block().ops:
        name = op.name().removeprefix("pd_op.")
        if name in ("matmul", "softmax", "divide", "divide_grad", "softmax_grad"):
            line = next(line for line in lines if f"}} = {name}(" in line)
            assert all(f"{s}=[" in line for s in (*op.get_input_names(), *op.get_output_names()))
    assert "softmax(inputs={x=['matmul_2:0']}, axis = 0)" in "".join(lines)


def test_each_gradient_kernel_replays_to_what_the_executor_gave(record_script):
    ran = replayed_ops(record_script(HERE / "many_ops.py"))
    assert {f"{name}_grad" for name in ops.WITH_GRADIENT_KERNELS} - ran == set()


def test_each_legacy_op_replays_to_what_the_executor_gave(static):
    assert set(EQUIVALENTS) - replayed_ops(static(LEGACY_OPS, is_legacy=True, steps=1)) == set()


def test_values_that_are_overwritten_in_place_are_the_right_ones(static):
    run = static("t = x * 2; t[:, :2] = 5.0; y = F.softmax(t) * h", steps=1)
    doubled = run.variables["feed"]["x"] * 2
    np.testing.assert_array_equal(run.recording.tensor("scale_1:0"), doubled)
    doubled[:, :2] = 5
    np.testing.assert_array_equal(run.recording.tensor("set_value_1:0"), doubled)


@pytest.mark.parametrize("is_legacy", [False, True])
def test_the_stepper_takes_an_injection(static, is_legacy):
    run = static("y = h / count  # origin", is_legacy=is_legacy)
    assert (run.origin.step, run.origin.line) == (13, run.line_marked("origin"))
    divisor = run.data(f"ni {run.origin.node}")["inputs"][1]
    assert run.data(f"whatif {divisor} = 1")["answer"] == "gone"


def test_a_program_with_a_side_effect_says_so_once_and_is_still_stopped(static):
    run = static('paddle.static.Print(count, message="seen"); y = h / count')
    assert run.stdout.count("seen") == 14
    assert run.stderr.count("cannot be opened, as its op print would run twice") == 1
    assert (run.exit_code, run.origin.step, run.origin.line) == (3, 13, run.line_marked("run"))


def test_a_branch_that_draws_random_numbers_stays_closed_and_says_so_once(static):
    body = "y = paddle.static.nn.cond(x.sum() < 99, lambda: F.dropout(h) / count, lambda: h * 2)"
    run = static(body)
    assert run.stderr.count("tdbg: a static program") == 1
    assert "`if` cannot be opened, as its op dropout cannot be run again" in run.stderr
    assert (run.origin.step, run.origin.op) == (13, "if")


@pytest.mark.parametrize("guard", ["contextlib.nullcontext", "paddle.pir_utils.OldIrGuard"])
def test_a_saved_program_is_opened(record_script, tmp_path, guard):
    run = record_script(f"""
        import contextlib, numpy as np, paddle
        from paddle import static
        paddle.enable_static()
        with {guard}(), static.program_guard(static.Program(), static.Program()):
            x = static.data("x", [2, 4], "float32")
            y = static.nn.fc(x, 4) / x
            executor = static.Executor(paddle.CPUPlace())
            executor.run(static.default_startup_program())
            static.save_inference_model("{tmp_path}/model", [x], [y], executor)
            program, _, results = static.load_inference_model("{tmp_path}/model", executor)
            for step in range(4):
                rows = np.full((2, 4), 2 - step, "float32")
                executor.run(program, feed=dict(x=rows), fetch_list=results)
    """)
    assert run.origin.step == 2
    assert "0 / 0 is NaN" in run.words
