"""Moving through a recorded step, and what the stepper says on the way."""

import numpy as np
import pytest

PLAIN = "y = model.last(model.first(x).tanh())"
WEIGHTS = ["first.weight", "first.bias", "last.weight", "last.bias"]


def labels(run):
    return {node["name"]: node["labels"] for node in run.data("lsn")["nodes"]}


def test_s_opens_the_stepper_and_then_steps(demo):
    opened = demo.data("s")
    names = [node["name"] for node in opened["nodes"]]
    assert opened["next"] == names[0]
    assert [demo.data(line)["node"] for line in ("s", "st -t 6", "back -t 2")] == [
        names[0],
        names[6],
        names[4],
    ]
    (pointed,) = [line for line in demo.output("lsn -l 4 -u 7").splitlines()[3:] if "-->" in line]
    assert pointed.split()[1:4] == ["5", "P", names[5]]


def test_a_move_shows_the_value_as_pt_does_and_where_its_inputs_came_from(demo):
    demo.data("cont standardize/sub_1")
    moved, printed = demo.data("c standardize/div_1:0"), demo.data("pt standardize/div_1:0")
    for key in ("name", "dtype", "shape", "values", "summary"):
        assert moved[key] == printed[key]
    assert moved["inputs"] == {
        "standardize/sub_1:0": "handle",
        "standardize/std_1:0": "dumped_intermediate",
    }
    demo.data("inject filters.bias 0")
    assert demo.data("step")["inputs"] == {
        "standardize/div_1:0": "handle",
        "filters.weight": "client",
        "filters.bias": "override",
    }
    found = labels(demo)
    names = ["filters.bias", "standardize/div_1", "standardize/mean_1", "local_scalar_dense_1"]
    assert [found[name] for name in names] == ["PO", "H", "I", "U"]


def test_an_override_drops_the_handles_after_it_and_no_others(demo):
    for name in ("standardize/sub_1", "relu_1"):
        demo.data(f"cont {name}")
    demo.data("inject standardize/std_1 1")
    assert (labels(demo)["standardize/sub_1"], labels(demo)["relu_1"]) == ("H", "")


def test_the_ends_of_the_step_are_said(demo, error_of):
    assert demo.data("back")["notes"] == ["Step 10 begins here."]
    assert demo.data("step -t 999")["next"] is None
    assert "no more nodes" in error_of(demo, "step")
    assert "has no tensor 'relu_9'" in error_of(demo, "cont relu_9")
    assert "too high" in error_of(demo, "lsn -l 999")


@pytest.mark.parametrize("undo", ["restore", "cont mean_1", "cont -r first/addmm_1"])
def test_updated_weights_are_named_shown_and_restored(train, values_of, undo):
    run = train(PLAIN)
    before = values_of(run, "last.bias")
    assert run.data("step -t 999")["updated"] == WEIGHTS
    assert "D" in labels(run)["last.bias"]
    after = run.variables["model"].last.bias.detach().numpy()
    np.testing.assert_array_equal(values_of(run, "last.bias"), after)
    assert run.data(undo)["restored"] == WEIGHTS
    assert "D" not in labels(run)["last.bias"]
    np.testing.assert_array_equal(values_of(run, "last.bias"), before)


def test_with_i_the_next_round_uses_the_updated_weights(train, values_of):
    run = train(PLAIN)
    recorded, last = values_of(run, "mean_1"), run.data("lsn")["nodes"][-1]["name"]
    run.data(f"cont -i {last}")
    run.data("cont mean_1")
    expected = run.variables["model"](run.variables["data"][32:]).square().mean()
    assert values_of(run, "mean_1") == expected.item() != recorded
    run.data("cont -r mean_1")
    assert values_of(run, "mean_1") == recorded


@pytest.mark.parametrize(
    "leave", ["uninject standardize/std_1", "exit_stepper", "reload", "goto 9"]
)
def test_pt_and_eval_show_present_values_until_the_stepper_is_left(demo, leave):
    count = "eval `relu_1:0:DebugNanCount`"
    demo.data("inject standardize/std_1 `standardize/std_1:0` + 1e-5")
    assert demo.data("pt relu_1")["summary"]["nan"] == 0 and demo.data(count)["values"] == [0]
    for line in ("pt relu_1", count):
        assert "differs from the recording" in " ".join(demo.output(line).split())
    assert "changed" not in demo.data("pt standardize/sub_1") | demo.data("pt relu_1 --step 9")
    demo.data(leave)
    demo.data("goto 10")
    assert demo.data("pt relu_1")["summary"]["nan"] == demo.data(count)["values"][0] == 5824


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("head.bias np.ones(3)", "has shape [2], and the value has shape [3]"),
        ("head.bias \"'a'\"", "the value is text"),
        ("head.bias None", "of type NoneType"),
        ("head.bias [[1], [2, 3]]", "no array of numbers"),
        ("head.bias 1j", "the value is complex"),
        ("head.bias 1e39", "holds nothing above"),
        ("slice_2 np.nan", "nan is no whole number"),
        ("slice_2 0.5", "0.5 is no whole number"),
        ("slice_2 2.0 ** 63", "and not 9223372036854775808"),
        ("slice_2 2 ** 70", "no integer type holds"),
        ("gradients/expand_1 np.arange(16 * 16 * 28).reshape(16, 16, 28)", "repeats memory"),
        ("local_scalar_dense_1 1", "there is no tensor"),
    ],
)
def test_a_value_that_does_not_fit_is_refused_and_changes_nothing(demo, error_of, line, message):
    assert message in error_of(demo, f"inject {line}")
    assert not any("O" in letters for letters in labels(demo).values())


def test_numbers_are_cast_and_one_fills_the_shape(demo):
    whole, real = demo.data("inject slice_2 1.0"), demo.data("override head.bias [-1, True]")
    assert (whole["dtype"], whole["values"]) == ("int64", [1] * 16)
    assert (real["dtype"], real["values"]) == ("float32", [-1, 1])
