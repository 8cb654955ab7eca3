"""Disk and memory stay within their budgets, and what matters most survives."""

import re

import numpy as np
import pytest
import torch

import tdbg
from tdbg.recording import folder
from tdbg.recording.part import Part

# `peak` is the most that the recording ever took up, as seen between steps.
TRAINING = """
import pathlib, torch
from tdbg.recording import folder

recording = max(pathlib.Path(__file__).parent.glob("recording*"))
torch.manual_seed(0)
model = torch.nn.Sequential(
    torch.nn.Linear({width}, {width}), torch.nn.Tanh(), torch.nn.Linear({width}, 1)
)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
outputs, peak = [], 0
for step in range({steps}):
    x = torch.randn(2 + step % 61, {width})
    output = model(x)
    scale = torch.tensor({scale})
    loss = output.square().mean() + scale.sqrt()  # origin
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    outputs = [*outputs[-1:], output.detach().numpy().copy()]
    if step % 10 == 0:
        peak = max(peak, folder.size(recording))
"""


@pytest.fixture(autouse=True)
def one_thread():
    """On a busy machine, waking a pool of threads costs more than these small ops do."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def training(steps, width=8, scale="1.0"):
    return TRAINING.format(steps=steps, width=width, scale=scale)


def only_part(run):
    (path,) = folder.parts(run.folder)
    return Part(path)


def disk_used(run):
    files = [path for path in run.folder.rglob("*") if path.is_file()]
    return max(sum(path.stat().st_size for path in files), (run.variables or {}).get("peak", 0))


@pytest.mark.parametrize(("megabytes", "width", "steps"), [(1, 8, 1500), (20, 1024, 400)])
def test_a_long_run_stays_within_the_disk_budget_and_keeps_what_matters(
    record_script, megabytes, width, steps
):
    spike = "1e8 if step == 37 else 1.0"
    run = record_script(training(steps, width, spike), max_disk=f"{megabytes}MB")
    part, recording = only_part(run), run.recording

    assert (recording.status, recording.steps) == ("ok", steps)
    assert disk_used(run) <= megabytes * 10**6
    assert {0, *range(steps - 16, steps)} <= set(part.kept_steps)
    assert 20 not in part.kept_steps
    assert part.history.series("loss")[37].max > 1e4 - 1
    assert steps - 1 in part.history.series("0.weight.grad")
    for step, output in zip((-2, -1), run.variables["outputs"], strict=True):
        np.testing.assert_array_equal(recording.tensor("2/addmm_1:0", step), output)
    with pytest.raises(tdbg.ValueUnavailable, match="keeps values for steps"):
        recording.tensor("2/addmm_1:0", -3)
    with pytest.raises(tdbg.UsageError, match="thinned away"):
        recording.tensor("2/addmm_1:0", 20)


def test_a_small_memory_budget_costs_no_ops(record_script):
    run = record_script(training(200), max_memory="1MB")
    assert only_part(run).kept_steps == list(range(200))


@pytest.mark.parametrize("budget", ["max_memory", "max_disk"])
def test_a_model_over_a_budget_still_gets_its_origin(record_script, budget):
    run = record_script(training(6, 1024, "3.0 - step"), **{budget: "1MB"})
    assert (run.origin.step, run.origin.op) == (4, "sqrt")
    assert run.origin.line == run.line_marked("origin")
    assert f"--{budget.replace('_', '-')}" in run.words
    assert budget == "max_memory" or disk_used(run) <= 10**6


def test_a_step_whose_ops_exceed_the_disk_budget_still_gets_its_origin(record_script):
    run = record_script(
        """
        import torch
        weight = torch.ones(2, requires_grad=True)
        x = (weight - 2).log()  # origin
        for _ in range(6000):
            x = x * 1.0001
        x.sum().backward()
        """,
        max_disk="1MB",
    )
    assert run.origin.line == run.line_marked("origin")
    assert disk_used(run) <= 10**6


def test_keep_going_reports_once_and_the_origin_outlives_a_thousand_steps(record_script):
    run = record_script(training(1000, scale="4.0 - step"), keep_going=True, max_disk="1MB")
    origin = run.origin

    assert run.variables["step"] == 999
    assert (run.recording.steps, origin.step, origin.line) == (1000, 5, run.line_marked("origin"))
    assert len(re.findall(r"# origin", run.stderr)) == run.text.count("# origin")
    assert np.isnan(run.recording.tensor(origin.tensor, 5))
    assert run.recording.tensor("2/addmm_1:0", 5).shape == (7, 1)
    assert disk_used(run) <= 10**6


def test_chosen_steps_keep_their_ops_and_values(record_script):
    source = """
        import torch
        model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Dropout(0.5))
        optimizer, outputs = torch.optim.SGD(model.parameters(), lr=0.01), []
        for step in range(400):
            optimizer.zero_grad()
            out = model(torch.randn(4, 3))
            out.square().mean().backward()
            outputs.append(out.tolist())
            optimizer.step()
    """
    run = record_script(source, steps="20:22", max_disk="2MB")
    recording = run.recording
    assert [step for step in recording.kept_steps if 0 < step < 100] == [20, 21]
    for step in (20, 21):
        assert recording.tensor("1/mul_1:0", step).tolist() == run.variables["outputs"][step]
    with pytest.raises(tdbg.ValueUnavailable, match="--steps 390:391"):
        recording.tensor("1/mul_1:0", 390)
