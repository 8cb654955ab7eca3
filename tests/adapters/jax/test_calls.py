"""What is particular to JAX: compiled code, its names, and what cannot be opened."""

import runpy
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import tdbg
from tdbg.analysis.job import Job
from tdbg.analysis.replaying.replay import Replayer

HERE = Path(__file__).parent
TRAINING = """
    import jax, jax.numpy as jnp, numpy as np
    traces = []

    @jax.jit
    def train_step(w, x):
        traces.append(1)
        def loss_of(w):
            h = x @ w
            {}
        loss, gradient = jax.value_and_grad(loss_of)(w)
        return w - 0.01 * gradient, loss

    w = jnp.ones((4, 4))
    for step in range(16):
        w, loss = train_step(w, np.full((2, 4), 1.0 - 2 * (step == {}), "float32"))  # call
"""
HEALTHY = TRAINING.format("return (jnp.tanh(h / 8) ** 2).mean()", -1)


def ops_in(run, step):
    return {node.op for node in Job(run.folder).part.step(step).nodes()} - {"tensor"}


def test_a_call_is_one_node_unless_its_ops_are_wanted(record_script):
    run = record_script(HEALTHY, steps="13:14")
    assert [step for step in (0, 9, 11, 13, 14, 15) if "tanh" not in ops_in(run, step)] == [11, 14]
    assert ops_in(run, 14) == {"compiled_region"}
    light = record_script(HEALTHY, light=True)
    assert all(ops_in(light, step) == {"compiled_region"} for step in range(1, 16))
    assert run.variables["traces"] == light.variables["traces"] == [1]


def test_a_function_that_ran_before_the_recording_is_seen_and_not_compiled_again(tmp_path, new_run):
    variables = runpy.run_path(str(new_run(TRAINING.format("return jnp.log(h).mean()", -1)).script))
    compiles = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, _, **facts: compiles.append(facts.get("fun_name"))
    )
    with pytest.raises(tdbg.Harm), tdbg.record(tmp_path / "late"):
        variables["train_step"](variables["w"], np.full((2, 4), -1, "float32"))
    jax.monitoring.clear_event_listeners()
    assert tdbg.open(tmp_path / "late").origin.op == "log"
    assert compiles
    assert not any("train_step" in str(name) for name in compiles)


def test_after_the_recording_a_call_skips_python_again(tmp_path):
    function, x, calls = jax.jit(lambda x: x + 1), np.ones(2, "float32"), []
    with tdbg.record(tmp_path / "recording"):
        function(x)
    function(x)
    sys.setprofile(lambda frame, event, _: calls.append(frame.f_code.co_name))
    function(x)
    sys.setprofile(None)
    assert "cache_miss" not in calls


def test_code_compiled_ahead_of_time_is_seen_if_any_recording_saw_that(tmp_path, capfd):
    x = np.full(2, -1, "float32")
    unseen = jax.jit(jax.lax.log).lower(x).compile()
    with tdbg.record(tmp_path / "first"):
        seen = jax.jit(jax.lax.log).lower(x).compile()
        unseen(x), unseen(x)
    assert capfd.readouterr().err.count("outside a recording, is not recorded") == 1
    with pytest.raises(tdbg.Harm), tdbg.record(tmp_path / "second"):
        seen(x)
    assert tdbg.open(tmp_path / "second").origin.op == "log"


def test_a_program_that_traces_in_each_step_leaves_nothing_of_its_traces(record_script):
    run = record_script("""
        import gc, jax, jax.numpy as jnp
        counts = []
        for _ in range(4):
            jax.jit(lambda x: x + x - x)(jnp.ones(2))
            gc.collect()
            counts.append(sum(type(x).__name__ == "SourceInfo" for x in gc.get_objects()))
    """)
    assert run.variables["counts"][3] <= run.variables["counts"][1]


def test_a_call_that_cannot_be_opened_says_why_once_and_is_still_stopped(record_script):
    body = "return (h * jax.pure_callback(np.log, x, x)).mean()"
    run = record_script(TRAINING.format(body, 13))
    assert run.stderr.count("train_step cannot be opened, as its pure_callback must not") == 1
    assert (run.exit_code, run.origin.step, run.origin.line) == (3, 13, run.line_marked("call"))
    assert "which could not be opened: its pure_callback" in run.words


def test_a_callback_is_not_repeated_and_may_run_ops(record_script):
    body = "jax.debug.callback(lambda x: print('seen', x.sum()), x); return h.mean()"
    run = record_script(TRAINING.format(body, -1))
    jax.effects_barrier()
    assert run.stdout.count("seen") == 16


def test_every_op_of_a_flax_model_replays_to_its_summary(record_script):
    run = record_script(HERE / "faulty" / "convolution_with_dropout.py")
    part = Job(run.folder).part
    replayer, tensors = Replayer(part, part.status), set(part.step(2).tensors.values())
    replayer.sweep(tensors := [tensor for tensor in tensors if not tensor.layout.form])
    assert {"conv_general_dilated", "scatter-add", "select_and_scatter_add"} <= ops_in(run, 2)
    assert [tensor.name for tensor in tensors if replayer.failure(tensor)] == []
    assert {"model.conv.kernel", "model.head.bias.grad"} <= set(run.recording.tensor_names(2))


def test_the_programs_own_check_for_nan_still_raises(record_script):
    with jax.debug_nans(True):
        run = record_script(TRAINING.format("return jnp.log(h).mean()", 13))
    assert run.report["error"]["type"] == "FloatingPointError"


def test_dumps_come_from_the_ops_and_not_from_a_replay(record_script, standard, monkeypatch):
    """Replay starts from the compiled results, whose last bits may differ from the ops'."""
    monkeypatch.delattr(Replayer, "hold")
    for names in ("*", "*.grad"):
        run = record_script(standard, dump=names)
        assert len(Job(run.folder).part.runs) == 12 and "dropped" not in run.stderr


def test_a_nan_loss_stops_a_call_that_cannot_be_opened_though_its_gradient_is_finite(record_script):
    body = "return h.mean() + jax.pure_callback(np.log, x, x).mean()"
    run = record_script(TRAINING.format(body, 13))
    assert (run.exit_code, run.origin.step) == (3, 13)


def test_a_long_loop_is_opened_unasked_only_while_that_is_cheap(record_script, monkeypatch):
    monkeypatch.setattr("tdbg.frameworks.jax.programs._SPARE_OPS", 500)
    body = "return jax.lax.scan(lambda h, _: (jnp.tanh(h), None), h, length=30)[0].mean()"
    run = record_script(TRAINING.format(body, -1), steps="5:6")
    opened = [step for step in range(16) if "tanh" in ops_in(run, step)]
    assert opened == [0, 1, 2, 3, 5, 15]


def test_the_ops_of_a_shard_map_give_what_its_collectives_do(record_script):
    run = record_script("""
        import jax, jax.numpy as jnp, numpy as np
        from jax import lax
        from jax.sharding import Mesh, PartitionSpec as P

        @jax.shard_map(
            mesh=Mesh(np.reshape(jax.devices(), (2, 2)), ("a", "b")),
            in_specs=(P(), P(("a", "b"))),
            out_specs=P(),
        )
        def loss_of(w, x):
            x = x @ w
            y = lax.psum_scatter(lax.all_gather(x, "a", tiled=True), "b", tiled=True)
            z = lax.all_to_all(x, "b", 0, 1, tiled=True).reshape(x.shape)
            turn = lambda y, x: (lax.ppermute(y * x, "a", [(0, 1)]) + x, y)
            y = lax.scan(turn, y, jnp.stack([x, z]))[1].sum(0)
            return lax.pmean((y * z).sum() * (1 + lax.axis_index("a")), ("a", "b"))

        w, x = jnp.eye(4) / 9, np.arange(32, dtype="float32").reshape(8, 4)
        step = jax.jit(lambda w: jax.tree.map(jnp.negative, jax.value_and_grad(loss_of)(w, x)))
        loss, gradient = step(w)
    """)
    last = [node for node in Job(run.folder).part.step(0).nodes() if node.op == "neg"][-2:]
    for node, name in zip(last, ("loss", "gradient"), strict=True):
        by_ops = run.recording.tensor(node.inputs[0].name, step=0)
        np.testing.assert_allclose(by_ops, -run.variables[name], rtol=1e-5)


def test_ops_replay_though_a_result_that_they_read_has_other_bits_when_compiled(record_script):
    run = record_script("""
        import jax, jax.numpy as jnp, numpy as np

        def loss_of(w, x):
            scores = jnp.log(jnp.exp(x * w)) / 3
            return scores.max(0).sum(), scores

        x = np.linspace(0, 1, 64, dtype="float32").reshape(8, 8)
        jax.jit(jax.grad(loss_of, has_aux=True))(jnp.full(8, 0.3), x)
    """)
    assert {"compiled_result", "eq"} <= ops_in(run, 0)
    part = Job(run.folder).part
    replayer, tensors = Replayer(part, part.status), list(part.step(0).tensors.values())
    replayer.sweep(tensors)
    assert [tensor.name for tensor in tensors if replayer.failure(tensor)] == []
