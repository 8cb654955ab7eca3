"""The commands, on a recording of the framework's `standard.py`.

That trains a 4 x 3 matrix `w` for 12 steps. Its loss is the mean of `log(x @ w)`, on the line
marked `# log`, where the batch `x` is 8 x 4 and positive. With `FAULT` set, x is negative in step
5. It leaves the last batch, the weights that it met and the loss in `last`, as NumPy arrays.
"""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from tdbg.analysis.job import Job


@pytest.fixture
def faulted(record_script, standard, monkeypatch):
    monkeypatch.setenv("FAULT", "1")
    return record_script(standard)


def only(run, op):
    (name,) = [t["name"] for t in run.data("lt")["tensors"] if t["op"].lower() == op]
    return name


def weight_of(run):
    names = [t["name"] for t in run.data("lt")["tensors"]]
    return next(name.removesuffix(".grad") for name in names if name.endswith(".grad"))


def test_the_last_step_of_a_healthy_run_has_its_ops_and_values(record_script, standard):
    run = record_script(standard)
    x, w, loss = run.variables["last"]
    assert (run.report["status"], run.report["steps"]) == ("ok", 12)
    np.testing.assert_allclose(run.recording.tensor(only(run, "log")), np.log(x @ w), atol=1e-5)
    np.testing.assert_array_equal(run.recording.tensor(weight_of(run)), w)
    gradient = run.recording.tensor(weight_of(run) + ".grad")
    np.testing.assert_allclose(gradient, x.T @ (1 / (x @ w)) / 24, rtol=1e-4)
    assert f"{float(loss):.3g}"[:4] in run.output("trend loss")
    assert run.data("tree")["modules"][0]["weights"] == 4 * 3  # and none of the optimizer's state
    hits = run.data("watch count > 0 kind=weight")["hits"]
    assert [hit["tensor"] for hit in hits] == [weight_of(run)]


def test_a_fault_is_inspected(faulted):
    run, line, origin = faulted, faulted.line_marked("log"), faulted.origin
    assert (origin.step, origin.op.lower(), origin.line) == (5, "log", line)
    assert run.data(f"pt {origin.tensor}")["summary"]["nan"] == 24
    node = run.data(f"ni {origin.node}")
    assert (node["line"], node["op"], node["outputs"]) == (line, origin.op, [origin.tensor])
    assert run.data(f"pt {node['inputs'][0]}")["summary"]["negative"] == 24
    assert weight_of(run) in run.output(f"li -r {origin.node}")
    assert "# log" in run.output(f"ps {run.script}")
    assert f"{origin.op}(inputs=" in run.output("ir")
    (loss,) = Job(run.folder).part.step(5).blocks[-1].losses
    assert origin.tensor in run.output(f"why {loss.name}")
    assert "is NaN; all 24 inputs are negative" in run.words


def test_the_stepper_takes_an_injection(faulted):
    operand = faulted.data(f"ni {faulted.origin.node}")["inputs"][0]
    assert faulted.data(f"whatif {operand} = 1")["answer"] == "gone"


def test_a_watchpoint_sees_weights_and_ops(record_script, standard, framework):
    op = "Log" if framework == "tensorflow" else "log"
    run = record_script(standard, watch=["max > 0 kind=weight", f"max < 99 op={op}"])
    assert [tally["hits"] >= 11 for tally in run.report["watchpoints"]] == [True, True]


def test_the_command_stops_the_program_and_the_page_shows_why(run_script, standard, chromium):
    run = run_script(standard, env={"FAULT": "1"})
    assert run.exit_code == 3
    assert "NaN born in the forward pass of step 5" in run.stderr
    command = [sys.executable, "-m", "tdbg", "web", run.folder, "--no-browser", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            with sync_playwright() as playwright:
                page = playwright.chromium.launch(executable_path=chromium).new_page()
                page.goto(server.stdout.readline().strip())
                for name in ("Overview", "Graph", "Ops"):
                    page.get_by_role("link", name=name, exact=True).first.click()
                    shown = page.locator("main[aria-busy=false] .page:not(.coming)")
                    expect(shown).to_contain_text(run.origin.node, timeout=60_000)
        finally:
            server.terminate()
    page = run.folder.with_suffix(".html")
    subprocess.run([*command[:3], "report", run.folder, "--html", page], check=True)
    assert run.origin.node in page.read_text()


def test_a_prompt_pauses_it_at_a_step_and_at_a_nan(standard, tmp_path):
    lines = ["run -t 2", "run -f has_inf_or_nan", "terminate"]
    command = [sys.executable, "-m", "tdbg", "debug", "--json", "--out", tmp_path / "recording"]
    done = subprocess.run(
        [*command, *(word for line in lines for word in ("-c", line)), standard],
        env=os.environ | {"FAULT": "1", "TDBG_DEBUG": "1"},
        capture_output=True,
        text=True,
    )
    answers = [json.loads(line) for line in done.stdout.splitlines()]
    assert [answer["ok"] for answer in answers] == [True] * 3, done.stdout + done.stderr
    assert [answer["data"]["step"] for answer in answers[:2]] == [2, 5]
    assert "log" in answers[1]["data"]["tensor"].lower()
