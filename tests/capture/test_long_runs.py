"""What only a long run meets: tables that fill up, steps with no end, and untimely signals."""

import gc
import sys

import pytest
import torch

import tdbg
from tdbg.recording import folder
from tdbg.recording.part import Part

EVALUATING = """
import torch, weakref
model = torch.nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
data, codes = torch.rand(200, 4) + 1, weakref.WeakValueDictionary()
for step in range(60):
    text = f"model(data[step : step + 3]).{'sin' if step % 2 else 'cos'}()"
    code = codes[step] = compile(text, "<text>", "eval")
    hidden = eval(code)
    hidden = (hidden + 2 - 4 * (step == 59)).sqrt()  # origin
    optimizer.zero_grad()
    hidden.sum().backward()
    optimizer.step()
"""


@pytest.mark.parametrize("options", [{"engine": "python"}, {}, {"light": True}])
def test_full_tables_begin_anew_and_let_go_of_old_code(record_script, monkeypatch, options):
    monkeypatch.setattr("tdbg.capture.stacks._MOST_STACKS", 20)
    monkeypatch.setattr("tdbg.frameworks.torch.buffers._FEWEST_LAYOUTS", 20)
    run = record_script(EVALUATING + "alive = len(codes)", keep_going=True, **options)
    assert (run.origin.step, run.origin.line) == (59, run.line_marked("origin"))
    assert run.variables["alive"] < 30
    assert run.recording.tensor("addmm_1:0", 59).shape == (3, 4)


def test_a_step_too_long_for_memory_keeps_its_end_and_its_origin(record_script, monkeypatch):
    monkeypatch.setattr("tdbg.capture.recorder._FEWEST_NODES", 100)
    monkeypatch.setattr("tdbg.capture.lineage._LONG_BLOCK", 100)
    monkeypatch.setattr("tdbg.sinks.file._FEWEST_NODES", 300)
    monkeypatch.setattr("tdbg.sinks.flight._GROUP_BYTES", 10_000)
    source = """
        import torch
        weight = torch.ones(2, requires_grad=True)
        optimizer = torch.optim.SGD([weight], lr=0.01)
        x = weight * 1.0
        for turn in range(2000):
            x = (x - 2).log() if turn == 1000 else x * 1.0  # origin
        x.sum().backward()
        optimizer.step()
    """
    run = record_script(source, max_memory="1MB")
    assert (run.origin.op, run.origin.line) == ("log", run.line_marked("origin"))
    assert run.origin.phase == "forward"
    assert sum(block.nodes for block in Part(*folder.parts(run.folder)).packed(0)) < 800
    assert "--max-memory" in run.words


def test_no_python_of_ours_runs_when_the_programs_objects_die(tmp_path):
    """There, Python would drop what a signal handler raises."""
    called = []
    with tdbg.record(tmp_path / "rec"):
        for _ in range(3):
            model = torch.nn.Sequential(torch.nn.Linear(2, 2))
            optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
            mask = torch.full((2,), -torch.inf)
            model(torch.ones(2)).sum().backward()
            optimizer.step()
            gc.collect()
            sys.setprofile(lambda frame, event, _: event == "call" and called.append(frame.f_code))
            try:
                del model, optimizer, mask
                gc.collect()
            finally:
                sys.setprofile(None)
    assert [code for code in called if code.co_filename.startswith(tdbg.__path__[0])] == []


def test_a_step_with_no_end_lets_go_of_its_losses(record_script, monkeypatch):
    monkeypatch.setattr("tdbg.capture.recorder._FEWEST_NODES", 100)
    monkeypatch.setattr("tdbg.capture.judge._MOST_LOSSES", 10)
    source = """
        import gc, torch
        from tdbg.capture.judge import Loss
        weight = torch.ones(2, requires_grad=True)
        unused = torch.optim.SGD([weight], lr=0.01)
        for _ in range(300):
            weight.square().sum().backward()
        held = sum(type(thing) is Loss for thing in gc.get_objects())
    """
    assert 0 < record_script(source, max_memory="1MB").variables["held"] < 100


@pytest.mark.parametrize("hook", ["model[0].register_forward_hook", "sgd.register_step_pre_hook"])
def test_names_recover_from_a_ctrl_c_that_the_program_catches(record_script, hook):
    source = f"""
        import contextlib, torch
        model = torch.nn.Sequential(torch.nn.Linear(2, 2))
        sgd = torch.optim.SGD(model.parameters(), lr=0.01)
        def interrupt(*_):
            if step == 2:
                raise KeyboardInterrupt
        {hook}(interrupt)
        for step in range(4):
            with contextlib.suppress(KeyboardInterrupt):
                sgd.zero_grad()
                (model(torch.ones(2)).sum() * torch.tensor(2.5 - step).sqrt()).backward()
                sgd.step()
    """
    origin = record_script(source).origin
    assert (origin.node.rpartition("_")[0], origin.phase) == ("sqrt", "forward")
