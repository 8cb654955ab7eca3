"""The report of a harm, as text and as JSON."""

import io
import shlex

import pytest

from tdbg.cli.main import main
from tdbg.commands.reporting.report import report
from tdbg.ui import plain

LONG_PATH = """
    import torch
    model = torch.nn.Linear(2, 2)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    def ratio(x):
        return 1 / (x - x)  # origin

    y = ratio(torch.ones(2))
    for _ in range(10):
        y = y + 1
    y = y - y
    for _ in range(10):
        y = y * 2
    model(y).sum().backward()
    optimizer.step()
"""


@pytest.fixture
def run(record_script):
    return record_script(LONG_PATH)


def full_text(run):
    stream = io.StringIO()
    plain.show(report(run.folder, full=True), stream)
    return stream.getvalue()


def test_the_json_has_the_fields_of_the_contract(run):
    data = run.report
    assert (data["format"], data["status"], data["steps"]) == (1, "nonfinite", 1)
    assert data["findings"] == []
    assert data["origin"] == {
        "step": 0,
        "phase": data["origin"]["phase"],
        "op": "reciprocal",
        "node": data["origin"]["node"],
        "tensor": data["origin"]["node"] + ":0",
        "file": str(run.script),
        "line": run.line_marked("origin"),
        "rank": 0,
        "cause": "1 / 0 is Inf; all 2 divisors are 0.",
    }
    assert data["harm"] == {"kind": "loss", "step": 0, "damaged": []}


def test_a_healthy_run_has_no_origin(record_script):
    run = record_script(LONG_PATH.replace("(x - x)", "x"))
    assert (run.report["status"], run.report["origin"]) == ("ok", None)
    assert run.text == "tdbg: no harmful NaN or Inf in 1 step\n"


def test_the_shortened_path_keeps_the_hop_where_inf_becomes_nan(run):
    assert "sub_2:0" in run.text.partition("(here the Inf becomes NaN)")[0].splitlines()[-2]
    assert "add_5:0" not in run.text


def test_full_shows_the_whole_path_and_the_stack(run):
    text = full_text(run)
    assert "add_5:0" in text
    assert "y = ratio(torch.ones(2))" in text.partition("\nStack")[2]
    assert f"--> {run.script}:" in text


def test_two_expressions_of_one_line_share_an_excerpt(run):
    assert run.text.count("return 1 / (x - x)") == 1
    assert "sub_1:0[0] is 0" in run.text


def test_a_file_outside_the_working_folder_goes_by_its_name(run):
    assert f"--> {run.script.name}:{run.line_marked('origin')} in ratio" in run.text


def test_the_weights_are_said_to_be_finite_before_the_update(run):
    assert "The weights are still finite." in run.words


def test_the_suggested_command_opens_the_recording(run, capfd):
    _, *arguments = shlex.split(run.text.splitlines()[-3])
    assert main([*arguments, "-c", f"pt {run.origin.tensor}"]) == 0
    assert "Inf" in capfd.readouterr().out
