"""`whatif` on each kind of harm."""

from pathlib import Path

import pytest

FAULTY = Path(__file__).parents[2] / "programs" / "faulty"


def answer(run, line):
    data = run.data(f"whatif {line}")
    return data["answer"], data["origin"] and data["origin"]["node"]


def offered(run, links_of):
    (link,) = [line for line in links_of(run, "report").values() if line.startswith("whatif")]
    return link


def test_an_epsilon_removes_the_harm_and_float64_does_not(demo):
    gone = demo.data("whatif standardize/std_1:0 `standardize/std_1:0` + 1e-5")
    assert gone["harm_gone"] is True
    assert "ends before the update" in gone["notes"][0]
    assert all(
        place["recorded"]["nan"] and not place["summary"]["nan"] for place in gone["checked"]
    )
    for line in ("standardize float64", "* in float64", "head.bias = 0"):
        assert answer(demo, line) == ("remains", "standardize/div_1")
    assert demo.shell.cursor.stepper is None


@pytest.mark.parametrize(
    ("program", "kind"),
    [
        ("bfloat16_autocast_rounds_to_one", "loss"),
        ("cast_to_float16_overflows", "loss"),
        ("acos_gradient_at_one", "gradient"),
        ("slice_assignment_backward", "gradient"),
        ("foreach_adam_without_epsilon", "weight"),
        ("fused_adam_second_moment_overflows", "state"),
        ("batch_norm_running_variance_overflows", "buffer"),
        ("inference_under_no_grad", "output"),
        ("multinomial_raises", "raise"),
    ],
)
def test_the_report_offers_a_change_that_removes_the_harm(record_script, links_of, program, kind):
    run = record_script(FAULTY / f"{program}.py")
    assert run.shell.cursor.part.harm.kind == kind
    assert run.data(offered(run, links_of))["answer"] == "gone"
    tensor = run.origin.tensor
    assert answer(run, f"{tensor} `{tensor}`") == ("remains", run.origin.node)


def test_a_result_that_is_too_large_for_its_type_needs_its_readers_wide_too(train):
    run = train("y = (model.first(x).half() * 0 + 20).exp().log().float()")
    assert answer(run, "exp_1 float32") == ("remains", "exp_1")
    assert "too large to go back to float16" in run.data("whatif exp_1 float32")["explanation"]
    assert answer(run, "exp_1,log_1 float32") == answer(run, "* float32") == ("gone", None)


def test_an_op_is_widened_with_its_backward(train):
    run = train("h = model.first(x)\ny = (h * 0 + 1e-30).pow(-1).log() + h")
    assert run.origin.phase == "backward"
    assert answer(run, "log_1 float64") == ("remains", run.origin.node)
    assert (
        answer(run, "pow_1 float64") == answer(run, f"{run.origin.node} float64") == ("gone", None)
    )


def test_harm_that_only_moves_to_the_backward_pass_is_found_there(train):
    run = train("y = (model.first(x) * 0).log()")
    data = run.data("whatif log_1 1")
    assert (data["answer"], data["origin"]["phase"]) == ("moved", "backward")
    assert data["reaches"].endswith(".grad")


def test_a_second_source_keeps_the_harm(train):
    run = train("y = model.first(x).sum() + (-x).log() + (-x).sqrt()")
    other = {"log_1": "sqrt_1", "sqrt_1": "log_1"}[run.origin.node]
    assert answer(run, f"{run.origin.node} 0") == ("moved", other)


def test_a_healthy_step_can_be_given_harm(train):
    run = train("y = (model.first(x).exp() + 1).log()")
    assert answer(run, "exp_1 0") == ("none", None)
    assert answer(run, "exp_1 -2") == ("new", "log_1")


def test_harm_in_another_step_is_not_called_gone(record_script):
    run = record_script(FAULTY / "hidden_state_carried_across_steps.py")
    data = run.data(f"whatif {run.origin.tensor} 0")
    assert (data["answer"], data["harm_gone"]) == ("elsewhere", None)
    assert f"harm is in step {run.origin.step + 1}" in data["notes"][0]
    assert "now finite" in data["notes"][1]


@pytest.mark.parametrize("program", ["nan_through_item_and_back", "advantages_pass_through_numpy"])
def test_harm_that_went_through_python_is_not_judged(record_script, program):
    run = record_script(FAULTY / f"{program}.py")
    assert answer(run, f"{run.origin.tensor} 1") == ("unknown", None)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("standardise float64", "no node or scope 'standardise'"),
        ("standardize float32", "nothing in standardize can be widened"),
        ("standardize float16", "not in float16"),
        ("standardize 1", "is no tensor"),
        ("head.bias [1, 2, 3]", "has shape [2]"),
    ],
)
def test_a_question_that_makes_no_sense_is_refused(demo, error_of, line, message):
    assert message in error_of(demo, f"whatif {line}")
