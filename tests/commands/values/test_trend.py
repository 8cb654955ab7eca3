"""`trend`."""

import math

import numpy as np
import pytest

from tdbg.analysis.figures import trends
from tdbg.commands.values.parts import Plot
from tdbg.errors import UsageError
from tdbg.ui.layout import Document
from tdbg.ui.text import Page, plain

TRAINING = """
    import torch
    torch.manual_seed(0)
    model = torch.nn.Linear(3, 2)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.95)
    losses, rates, gradients, outputs = [], [], [], []
    for step in range({steps}):
        optimizer.zero_grad()
        output = model(torch.randn(8, 3))
        loss = output.square().mean()
        loss.backward()
        losses.append(loss.item())
        rates.append(schedule.get_last_lr()[0])
        gradients.append(model.weight.grad.numpy().astype(float))
        outputs.append(output.detach().numpy())
        optimizer.step()
        schedule.step()
"""


def drawn(values, is_log=False, bad=(), encoding="ascii", width=60):
    plot = Plot(range(len(values)), values, bad, is_log)
    return [plain(line).rstrip() for line in Document([plot], Page(width, encoding))]


def test_statistics_equal_the_programs(record_script):
    run = record_script(TRAINING.format(steps=12))
    assert run.data("trend loss")["values"] == run.variables["losses"]
    assert run.data("trend optimizer/lr")["values"] == run.variables["rates"]
    functions = {"norm": np.linalg.norm, "std": np.std, "min": np.min, "mean": np.mean}
    for name, function in functions.items():
        expected = [function(gradient) for gradient in run.variables["gradients"]]
        assert run.data(f"trend weight.grad -s {name}")["values"] == pytest.approx(expected, 1e-5)
    assert run.data("trend addmm_1")["values"] == [abs(x).max() for x in run.variables["outputs"]]


def test_loss_tensor_covers_steps_whose_ops_are_gone(record_script, screen):
    run = record_script(TRAINING.format(steps=400), max_disk="2MB")
    part = run.shell.cursor.part
    assert len(part.kept_steps) < 400
    loss = run.data("trend mean_1:0")
    assert loss["history_name"] == "loss" and not set(loss["steps"]) <= set(part.kept_steps)
    assert loss["values"] == [run.variables["losses"][step] for step in loss["steps"]]
    assert run.data("trend addmm_1")["steps"] == part.kept_steps
    assert list(trends.gather(part, "addmm_1:0").summaries) == part.kept_steps
    assert "The plot begins at step" in " ".join(run.output("trend addmm_1").split())
    assert "to 399 of 400" in " ".join(run.output("trend addmm_1").split())
    links = [p.command for p in screen(run, "trend loss").phrases if p.command]
    assert "goto 399" in links
    assert all(int(link.split()[1]) in part.kept_steps for link in links)
    assert run.data("trend optimizer/lr")["scale"] == "log"
    assert run.data("trend optimizer/lr -y linear")["scale"] == "linear"


def test_each_of_two_losses_gets_its_own_history(record_script):
    run = record_script("""
        import torch
        model = torch.nn.Linear(3, 2)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        sums, means = [], []
        for step in range(4):
            for found, reduce in ((sums, torch.sum), (means, torch.mean)):
                loss = reduce(model(torch.randn(8, 3)))
                loss.backward()
                found.append(loss.item())
            optimizer.step()
    """)
    assert run.data("trend sum_1")["values"] == run.variables["sums"]
    assert run.data("trend mean_1")["values"] == run.variables["means"]


def test_nonfinite_step_is_marked(demo, screen):
    shown = screen(demo, "trend loss")
    assert shown.view.data["nonfinite_steps"] == [10]
    axis = next(line for line in shown.lines if "└" in line)
    assert axis.endswith("!") and axis.count("!") == 1
    assert shown.lines[-1].split()[:2] == ["10", "NaN"]


def test_log_scale_needs_a_positive_value(demo):
    assert "not above 0: 1 step" in " ".join(
        demo.output("trend standardize/std_1 -s min -y log").split()
    )
    with pytest.raises(UsageError, match="needs values above 0"):
        demo.shell.run("trend head.bias -s nonfinite -y log")


def test_points_lie_beside_their_labels():
    rows = {line.split()[0]: line for line in drawn([0, 40, 20]) if "+" in line}
    left, right = rows["0"].index("+") + 1, len(rows["20"]) - 1
    assert rows["0"][left] == rows["40"][(left + right) // 2] == rows["20"][right] == "*"
    labels = [line.split()[0] for line in drawn([1e-8, 1], is_log=True)[:-2] if "+" in line]
    assert labels == ["1", "0.01", "0.0001", "1e-6", "1e-8"]


def test_no_line_is_drawn_through_steps_that_were_not_kept():
    lines = Document([Plot([0, 1, 99, 100], [1.0] * 4, [])], Page(60, "ascii"))
    assert 2 <= sum(plain(line).count("*") for line in lines) <= 4


def test_one_spike_among_many_steps_is_drawn():
    values = [1.0] * 100_000
    values[54_321] = 4.0
    assert drawn(values)[0].count("*") == 1


@pytest.mark.parametrize(
    "values",
    [
        [1.0],
        [math.nan],
        [0.0, 0.0],
        [-1.7e308, 1.7e308],
        [5e-324, 1e-323],
        [1, 1 + 2**-52],
        [1, math.inf, 2],
    ],
)
@pytest.mark.parametrize("encoding", ["ascii", "utf-8"])
@pytest.mark.filterwarnings("error")
def test_extreme_series_fit(values, encoding):
    for is_log in (False, True):
        assert max(map(len, drawn(values, is_log, [0], encoding))) <= 60
