"""`report` and `reload` at the prompt."""

import pytest
import torch

import tdbg
from tdbg.ui.shell import Shell


def test_it_opens_at_the_origin_or_else_at_the_last_step(demo, healthy):
    assert demo.data("lt")["step"] == demo.origin.step
    assert healthy.data("lt")["step"] == 5


def test_names_and_lines_in_the_report_are_links(demo, links_of):
    links = links_of(demo, "report")
    assert links["standardize/div_1"] == "ni standardize/div_1"
    assert links["standardize/std_1:0"] == "pt standardize/std_1:0"
    assert links["demo_model.py:56"] == "ps demo_model.py:56"
    demo.shell.run("goto 3")
    assert all(" --step 10" in line for line in links_of(demo, "report").values())


def test_after_an_error_it_names_the_op_and_offers_three_links(record_script, links_of):
    run = record_script("""
        import torch
        model = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.Linear(5, 1))
        model(torch.ones(2, 4))
    """)
    text, links = run.output("report"), links_of(run, "report")
    assert "addmm raised RuntimeError" in text
    assert "cannot be multiplied" in text
    assert {"ni -a -d -t 1/addmm_1", "li -r 1/addmm_1", "lt"} <= set(links.values())
    assert run.data("ni -a -d -t 1/addmm_1")["outputs"] == []
    assert "0.weight" in run.output("li -r 1/addmm_1")


def test_reload_catches_up_with_a_running_program(tmp_path):
    with tdbg.record(tmp_path / "live"):
        shell = Shell(tmp_path / "live")
        torch.nn.Linear(2, 2)(torch.ones(2))
    with pytest.raises(tdbg.UsageError, match="holds no ops"):
        shell.run("lt")
    assert shell.run("reload").data["status"] == "ok"
    assert len(shell.run("lt").data["tensors"]) > 2
