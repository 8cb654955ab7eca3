"""How findings reach the user, and how they are kept from them."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest

import tdbg
from tdbg.analysis.findings.rules.double_softmax import DoubleSoftmax

TWO_BUGS = """
    hidden = model.body(x).tanh().detach()  # cut
    loss = F.cross_entropy(model.head(hidden).softmax(1), labels)  # twice
"""
PLAIN = "loss = F.cross_entropy(model.head(model.body(x).relu()), labels)"
DEAD = "nn.init.constant_(model.body.bias, -20)"


def kinds(run):
    return [finding["kind"] for finding in run.report["findings"]]


def test_findings_are_told_at_once_and_close_the_run_with_its_own_status(run_script, source):
    run = run_script(source(TWO_BUGS) + "import sys; print('the end', file=sys.stderr)")
    during, after = run.stderr.split("the end")
    assert run.exit_code == 0
    assert re.findall(r"tdbg: warning: (\w+) at program0.py:(\d+)", during) == [
        ("double_softmax", str(run.line_marked("twice"))),
        ("no_gradient", str(run.line_marked("cut"))),
    ]
    assert "no harmful NaN or Inf in 12 steps, but 2 warnings" in after
    assert "^ the gradient stops here" in after


def test_a_cause_comes_before_its_effects_and_is_the_only_one_announced(record_script, source):
    run = record_script(source(PLAIN, DEAD))
    cause, *effects = run.report["findings"]
    assert (cause["kind"], cause["caused_by"]) == ("dead_activation", None)
    assert {(each["kind"], each["caused_by"]) for each in effects} == {
        ("no_gradient", "dead_activation")
    }
    assert "16 of the 16 units" in cause["message"]
    assert "body.bias is set here" in [clue["label"] for clue in cause["clues"]]
    assert run.stderr.count("tdbg: warning") == 1
    assert "but 1 warning Warning dead_activation" in run.words


def test_a_run_too_short_for_patience_is_judged_at_its_end(record_script, source):
    run = record_script(source(TWO_BUGS, steps=3))
    assert kinds(run) == ["double_softmax", "no_gradient"]


def test_a_state_that_ends_becomes_a_note(record_script, source):
    forward = """
        hidden = model.body(x).tanh()
        loss = F.cross_entropy(model.head(hidden.detach() if step < 12 else hidden), labels)
    """
    (finding,) = record_script(source(forward, steps=20)).report["findings"]
    assert finding["severity"] == "info"
    assert finding["message"].endswith("That was over by step 12.")


def test_a_bug_that_begins_late_in_a_long_run_is_found_with_its_step(record_script, source):
    forward = """
        hidden = model.body(x).tanh()
        loss = F.cross_entropy(model.head(hidden.detach() if step >= 140 else hidden), labels)
    """
    (finding,) = record_script(source(forward, steps=155)).report["findings"]
    assert (finding["kind"], finding["step"]) == ("no_gradient", 140)


def test_the_step_that_shows_a_warning_outlasts_thinning_with_its_values(record_script, source):
    run = record_script(source(PLAIN, DEAD, steps=700), max_disk="1MB")
    finding = run.report["findings"][0]
    assert finding["shown_in"] < 100
    assert 100 not in run.recording.kept_steps
    assert not run.recording.tensor(finding["tensor"], finding["shown_in"]).any()
    link = f"pt {finding['tensor']} --step {finding['shown_in']}"
    assert link in run.output("findings")
    assert link in run.output("report")
    assert run.data(link)["summary"]["positive"] == 0


def test_warnings_from_before_a_harm_stay_in_its_report(record_script, source):
    run = record_script(source(TWO_BUGS + "    loss = loss / (11 - step)"))
    assert run.report["status"] == "nonfinite"
    assert kinds(run) == ["double_softmax", "no_gradient"]


def test_reading_units_changes_neither_the_results_nor_the_storages(record_script, source):
    forward = """
        hidden = model.body(x).relu()
        assert hidden.untyped_storage().resizable()
        loss = F.cross_entropy(model.head(F.dropout(hidden, 0.1)), labels)
    """
    program = source(forward, "nn.init.constant_(model.body.bias, -1)")
    recorded, plain = record_script(program).variables, {}
    exec(program, plain)
    assert (recorded["hidden"] == 0).float().mean() > 0.75  # so its units were read
    np.testing.assert_array_equal(
        recorded["model"].body.weight.detach(), plain["model"].body.weight.detach()
    )


def test_the_garbage_collector_is_left_as_the_program_set_it(record_script, source):
    run = record_script(
        source(PLAIN, "import gc; gc.disable()") + "on = gc.isenabled(); gc.enable()"
    )
    assert run.variables["on"] is False
    assert record_script(source(PLAIN) + "import gc; on = gc.isenabled()").variables["on"] is True


def test_a_rule_that_fails_is_dropped_and_the_others_go_on(new_run, source, monkeypatch, capfd):
    monkeypatch.setattr(DoubleSoftmax, "check", lambda self, look: 1 / 0)
    run = new_run(source(TWO_BUGS))
    with tdbg.record(run.folder):
        exec(run.script.read_text(), {})
    assert capfd.readouterr().err.count("the check for double_softmax stopped") == 1
    assert (run.report["status"], kinds(run)) == ("ok", ["no_gradient"])


@pytest.mark.parametrize(
    ("silence", "left"),
    [
        ("no_gradient", ["double_softmax"]),
        ("Double-Softmax", ["no_gradient"]),
        ("body", ["double_softmax"]),
        ("bod", ["double_softmax", "no_gradient"]),
        ("*.bias", ["double_softmax"]),
        ("softmax_1:0", ["no_gradient"]),
        ("no_gradient:body.weight", ["double_softmax"]),
        ("double_softmax:body", ["double_softmax", "no_gradient"]),
        (["no_gradient", "double_softmax"], []),
        ("no_gradient, double_softmax", []),
        ("all", []),
    ],
)
def test_findings_are_silenced_by_kind_or_name(record_script, source, silence, left):
    run = record_script(source(TWO_BUGS), silence=silence)
    assert kinds(run) == left
    assert run.stderr.count("tdbg: warning") == len(left)


def test_a_report_can_be_silenced_afterwards_and_an_effect_then_stands_alone(record_script, source):
    run = record_script(source(PLAIN, DEAD))
    command = [sys.executable, "-m", "tdbg", "report", run.folder, "--json"]
    done = subprocess.run([*command, "--silence", "dead_activation"], capture_output=True)
    findings = json.loads(done.stdout)["findings"]
    assert {(each["kind"], each["caused_by"]) for each in findings} == {("no_gradient", None)}


@pytest.mark.parametrize("text", ["dead_activations", "no_gradiant:head", "", "no_gradient:"])
def test_a_mistyped_kind_is_refused_before_the_program_starts(run_script, text):
    run = run_script("print('started')", "--silence", text)
    assert (run.exit_code, run.stdout) == (2, "")
    assert "The kinds are broadcast_in_loss, collective_mismatch," in run.stderr
    assert not run.folder.exists()
