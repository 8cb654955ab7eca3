"""What is particular to TensorFlow: functions, sessions, Keras, and what cannot be opened."""

import dataclasses
import gc
import runpy
import sys
import types
import weakref
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import tdbg
from tdbg.analysis.job import Job
from tdbg.analysis.replaying.replay import Replayer
from tdbg.errors import ValueUnavailable
from tdbg.frameworks.tensorflow import replay
from tdbg.session import current

HERE = Path(__file__).parent
FUNCTION = """
    import keras, numpy as np, shelf, tensorflow as tf
    shelf.weight = weight = tf.Variable(tf.ones((4, 4)))
    optimizer, shelf.traces = keras.optimizers.SGD(0.01), []
    optimizer.build([weight])

    @tf.function
    def train_step(x):
        shelf.traces.append(1)
        with tf.GradientTape() as tape:
            h = x @ weight
            loss = {}  # loss
        optimizer.apply(tape.gradient(loss, [weight]), [weight])  # update
        return loss

    for step in range(16):
        shelf.before = weight.numpy()
        train_step(np.full((2, 4), 1.0 - 2 * (step == {}), "float32"))
"""
SESSION = """
    import numpy as np, shelf, tensorflow as tf
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, (None, 2), name="batch")
        weight = v1.Variable(tf.ones((2, 1)))
        h = x @ weight
        {}
        loss = tf.reduce_mean(tf.sqrt(h), name="loss")
        train = v1.train.GradientDescentOptimizer(0.01).minimize(loss, name="train")
        session.run(v1.global_variables_initializer())
        try:
            for step in range(5):
                session.run([loss, train], {{x: np.full((3, 2), 1 - 2 * (step == 3))}})  # call
        finally:
            shelf.weight = session.run(weight)
"""


@pytest.fixture(autouse=True)
def shelf(monkeypatch):
    """A module in which a program leaves what a test needs after it was stopped."""
    monkeypatch.setitem(sys.modules, "shelf", module := types.ModuleType("shelf"))
    return module


def ops_in(run, step):
    return {node.op for node in Job(run.folder).part.step(step).nodes()} - {"tensor"}


def test_a_call_is_one_node_unless_its_ops_are_wanted(record_script, shelf):
    program = FUNCTION.format("tf.reduce_mean(tf.tanh(h / 8) ** 2)", -1)
    run = record_script(program, steps="13:14")
    assert [step for step in (0, 9, 11, 13, 14, 15) if "Tanh" not in ops_in(run, step)] == [11, 14]
    assert "compiled_region" in ops_in(run, 14)
    assert shelf.traces == [1]
    light = record_script(program, light=True)
    assert not any("Tanh" in ops_in(light, step) for step in range(1, 16))


def test_a_call_too_large_for_the_memory_budget_is_opened_only_for_a_fault(record_script):
    program = FUNCTION.format("tf.reduce_mean(tf.sqrt(tf.tile(h, [500, 500])))", 3)
    run = record_script(program, max_memory="16MB")
    assert [step for step in range(4) if "Sqrt" in ops_in(run, step)] == [3]
    assert "cannot be opened" not in run.stderr


def test_a_stopped_function_leaves_the_weights_as_they_were(record_script, shelf):
    run = record_script(FUNCTION.format("tf.reduce_mean(tf.sqrt(h))", 13))
    assert f":{run.line_marked('update')} took. The weights are still finite." in run.words
    np.testing.assert_array_equal(shelf.weight.numpy(), shelf.before)


def test_a_function_that_goes_on_after_harm_gets_what_it_computed(record_script, shelf):
    run = record_script(FUNCTION.format("tf.reduce_mean(tf.sqrt(h))", 13), keep_going=True)
    assert run.origin.step == 13
    assert np.isnan(shelf.weight.numpy()).all()


def test_a_function_that_was_traced_before_the_recording_is_checked(tmp_path, new_run, shelf):
    program = new_run(FUNCTION.format("tf.reduce_mean(tf.sqrt(h))", -1))
    train_step = runpy.run_path(str(program.script))["train_step"]

    def train():
        for sign in (1, 1, -1, 1):
            train_step(np.full((2, 4), sign, "float32"))

    with pytest.raises(tdbg.Harm), tdbg.record(tmp_path / "late"):
        train()
    origin = tdbg.open(tmp_path / "late").origin
    assert (origin.op, origin.step, shelf.traces) == ("Sqrt", 2, [1])


def test_a_function_takes_nothing_from_one_recording_into_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr("tdbg.frameworks.tensorflow.graphs._PATIENCE", 1)
    weight, sessions = tf.Variable([1.0, 2.0]), []
    model = tf.function(lambda x: tf.sqrt(x * weight), autograph=False)
    for name in ("first", "second"):
        with pytest.raises(tdbg.Harm), tdbg.record(tmp_path / name):
            sessions.append(weakref.ref(current.session()))
            model(tf.constant(-1.0))
        assert tdbg.open(tmp_path / name).origin.op == "Sqrt"
    with tdbg.record(tmp_path / "third"):
        gc.collect()
    assert [session() for session in sessions] == [None, None]


def test_a_session_opens_with_its_fetches_and_feeds(record_script, shelf):
    run = record_script(SESSION.format(""))
    assert run.origin.step == 3
    assert np.isfinite(shelf.weight).all()
    asked = run.data("report")["graph_run"]
    assert list(asked["fetches"]) == ["loss:0", "train"]
    assert run.data(f"pt {asked['fetches']['loss:0']}")["values"] == "nan"
    assert run.data(f"pf {asked['feeds']['batch:0']}")["values"] == [[-1, -1]] * 3
    assert "Fetches loss:0 Mean_1:0 float32[] NaN train Feeds batch:0" in " ".join(
        run.output("report").split()
    )
    assert "weight.grad" in run.recording.tensor_names(2)


def test_a_graph_that_cannot_be_opened_says_why_once_and_is_still_stopped(record_script):
    loop = (
        "v1.disable_control_flow_v2(); "
        "h = tf.while_loop(lambda i, h: i < 2, lambda i, h: (i + 1, 2 * h), (0, h))[1]; "
        "v1.enable_control_flow_v2()"
    )
    run = record_script(SESSION.format(loop))
    assert run.stderr.count("cannot be opened, as it has a loop in the style of TensorFlow 1") == 1
    assert (run.exit_code, run.origin.step, run.origin.line) == (3, 3, run.line_marked("call"))


def test_a_call_that_cannot_be_opened_does_not_close_the_next(record_script):
    program = """
        import tensorflow as tf
        weight = tf.Variable([1.0, 2.0])

        @tf.function
        def train_step(x, turns):
            for _ in tf.range(turns):
                x = tf.abs(x)
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(tf.sqrt(x * weight))
            weight.assign_sub(0.01 * tape.gradient(loss, weight))
            return loss

        for x, turns in ((1.0, 2000), (-1.0, 0)):
            train_step(tf.fill([2], x), tf.constant(turns))
    """
    run = record_script(program, max_memory="16MB")
    assert "cannot be opened, as it runs more than" in run.stderr
    assert (run.origin.step, run.origin.op) == (1, "Sqrt")


def test_an_inf_that_grappler_removes_is_no_alarm_though_its_ops_skip_the_update(record_script):
    run = record_script("""
        import tensorflow as tf
        weight = tf.Variable([1.0, 2.0])

        @tf.function
        def train_step(x):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(weight * weight)
            gradient = tape.gradient(loss, weight)
            if tf.math.is_finite(tf.math.log(tf.nn.softmax([x, -x]))[1]):
                weight.assign_sub(0.01 * gradient)

        train_step(tf.constant(100.0))
        assert weight[0] < 1
    """)
    assert (run.report["status"], run.report["steps"]) == ("ok", 1), run.text
    assert "cannot be opened" not in run.stderr


def test_calls_that_overlap_in_two_threads_do_not_take_each_others_values(record_script):
    run = record_script(
        """
        import numpy as np, threading, tensorflow as tf
        has_drawn, may_end = threading.Event(), threading.Event()

        def wait(noise, is_slow):
            if is_slow:
                has_drawn.set()
                may_end.wait(10)

        @tf.function
        def act(is_slow):
            noise = tf.random.uniform([2])
            tf.numpy_function(wait, [noise, is_slow], [])
            return noise + 1

        act(tf.constant(False))
        actor = threading.Thread(target=act, args=[tf.constant(True)])
        actor.start()
        has_drawn.wait(10)
        act(tf.constant(False))
        may_end.set()
        actor.join()
    """,
        steps="0:1",
    )
    nodes = [node for node in Job(run.folder).part.step(0).nodes() if node.op == "AddV2"]
    assert nodes
    for node in nodes:
        noise, result = (run.recording.tensor(x.name) for x in (*node.inputs, *node.outputs))
        np.testing.assert_array_equal(noise + 1, result)


def test_a_variable_that_got_a_gradient_and_no_update_is_let_go(record_script, shelf):
    record_script("""
        import gc, shelf, tensorflow as tf
        from tdbg.frameworks.tensorflow.variables import Variable
        count = lambda: sum(type(x) is Variable for x in gc.get_objects())
        before = count()
        for _ in range(60):
            image = tf.Variable([1.0, 2.0])
            with tf.GradientTape() as tape:
                score = tf.reduce_sum(image * image)
            tape.gradient(score, image)
        shelf.kept = count() - before
    """)
    assert shelf.kept < 20


def test_an_error_in_a_function_is_shown_at_its_op(record_script):
    loss = "tf.reduce_sum(h) * tf.gather(x[:, 0], tf.cast(4 - 4 * x[0, 0], tf.int32))"
    run = record_script(FUNCTION.format(loss, 2))
    assert "the program raised InvalidArgumentError in step 2" in run.words
    assert f":{run.line_marked('loss')} in train_step" in run.words
    assert "Error indices = 8 is not in [0, 2) Inputs" in run.words, run.text


def test_the_last_step_of_fit_has_its_scopes_and_replays_to_its_summaries(record_script):
    run = record_script("""
        import keras, numpy as np
        from keras import layers
        keras.utils.set_random_seed(13)  # The bias before the norm is then noise that rounds apart.
        parts = [
            keras.Input((6, 6), dtype="int32"),
            layers.Embedding(5, 2, name="table"),
            layers.Conv2D(2, 3, name="filters"),
            layers.BatchNormalization(name="norm"),
            layers.MaxPool2D(),
            layers.Dropout(0.2),
            layers.Flatten(),
            layers.Dense(3, name="head"),
        ]
        model = keras.Sequential(parts, name="net")
        model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
        x = np.random.default_rng(0).integers(0, 5, (56, 6, 6))
        y = x[:, 0, 0] % 3
        model.fit(x, y, batch_size=4, validation_data=(x[:4], y[:4]), verbose=0)
    """)
    part = Job(run.folder).part
    replayer, tensors = Replayer(part, part.status), set(part.step(13).tensors.values())
    replayer.sweep(tensors := [tensor for tensor in tensors if not tensor.layout.form])
    assert [tensor.name for tensor in tensors if replayer.failure(tensor)] == []
    assert set(run.recording.tensor_names(13)) >= {
        "net.filters/Conv2D_1:0",
        "net.head.kernel.grad",
        "net.norm.moving_mean",
        "gradients/net.head/MatMul_1:0",
    }


def test_a_large_eager_update_is_one_node_unless_its_ops_are_wanted(record_script):
    run = record_script(HERE / "healthy" / "large_eager_update.py", steps="14:15")
    assert ("AdamW" in ops_in(run, 15), "Sqrt" in ops_in(run, 15)) == (True, False)
    assert ("AdamW" in ops_in(run, 14), "Sqrt" in ops_in(run, 14)) == (False, True)


def test_a_value_that_leaves_the_tape_is_described_in_tensorflows_words(record_script):
    run = record_script(HERE / "silent" / "features_pass_through_numpy.py")
    assert "the result leaves the tape at features_pass_through_numpy.py" in run.words


@pytest.mark.parametrize("op", ["WriteFile", "ReadFile", "EagerPyFunc", "PartitionedCall"])
def test_replay_refuses_an_op_that_is_not_pure(record_script, op):
    run = record_script("import tensorflow as tf; tf.sqrt(tf.constant([4.0]))")
    (node,) = [node for node in Job(run.folder).part.step(0).nodes() if node.op == "Sqrt"]
    assert replay.run(node, [np.float32([9])], iter(()), None) == [3]
    node.site = dataclasses.replace(node.site, target=f"tf::{op}()")
    with pytest.raises(ValueUnavailable, match="not a pure op"):
        replay.run(node, [np.float32([9])], iter(()), None)
