"""What only a long run meets: tables that fill up, steps with no end, and untimely signals."""

import gc
import sys

import pytest
import torch

import tdbg
from tdbg.capture.ledger import Ledger
from tdbg.capture.log import OpLog
from tdbg.model.exchange import Call
from tdbg.recording import folder
from tdbg.recording.part import Part

EVALUATING = """
import gc, torch, weakref
model = torch.nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
data, codes = torch.rand(200, 4) + 1, weakref.WeakValueDictionary()
for step in range(60):
    text = f"model(data[step : step + 3]).{'sin' if step % 2 else 'cos'}()"
    code = codes[step] = compile(text, f"<text {step}>", "eval")
    hidden = eval(code)
    hidden = (hidden + 2 - 4 * (step == 59)).sqrt()  # origin
    optimizer.zero_grad()
    hidden.sum().backward()
    optimizer.step()
alive = len(codes)
(stacks,) = [o for o in gc.get_objects() if type(o).__name__ == "Stacks" and o.boundary]
places = {frame.file for frame in stacks.instructions}
"""


@pytest.mark.parametrize(
    ("limit", "options"),
    [
        ("_MOST_STACKS", {"engine": "python"}),
        ("_MOST_CODES", {}),
        ("_MOST_STACKS", {"light": True}),
    ],
)
def test_full_tables_begin_anew_and_let_go_of_old_code(record_script, monkeypatch, limit, options):
    monkeypatch.setattr(f"tdbg.capture.stacks.{limit}", 20)
    monkeypatch.setattr("tdbg.capture.stacks._MOST_FILES", 10)
    monkeypatch.setattr("tdbg.frameworks.torch.buffers._FEWEST_LAYOUTS", 20)
    run = record_script(EVALUATING, keep_going=True, **options)
    assert (run.origin.step, run.origin.line) == (59, run.line_marked("origin"))
    assert run.variables["alive"] < 30
    assert sum(file.startswith("<text") for file in run.variables["places"]) < 30
    kept = [file.path for file in Part(*folder.parts(run.folder)).sources.values()]
    assert 0 < sum(path.startswith("<text") for path in kept) <= 10
    assert str(run.script) in kept
    assert run.recording.tensor("addmm_1:0", 59).shape == (3, 4)


def test_a_tag_for_each_step_is_forgotten_but_no_count_in_use(monkeypatch):
    monkeypatch.setattr("tdbg.capture.ledger._MOST_TAGS", 5)
    ledger, log = Ledger(), OpLog()
    for step in range(100):
        for group in ["0@0,1#-1", f"0@0,1#{step}", *["0@0:4:1"] * (step == 0)]:
            ledger.add(Call(group, ledger.count(group) + 1, "send", step, None), log, [])
    counts = [ledger.count(f"0@{group}") for group in ("0:4:1", "0,1#-1", "0,1#99", "0,1#50")]
    assert counts == [1, 100, 1, 0]
    assert ledger.has_more_groups


def test_a_name_for_each_step_is_forgotten_but_no_name_in_use(record_script, monkeypatch):
    monkeypatch.setattr("tdbg.capture.judge._MOST_NAMES", 3)
    source = """
        import gc, torch
        model = torch.nn.Linear(2, 2)
        model.register_buffer("scale", torch.ones(1))
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for step in range(30):
            model.register_buffer(f"of_{step}", torch.zeros(1))
            model(torch.ones(2)).sum().backward()
            model.scale /= float(step != 29)  # origin
            optimizer.step()
            delattr(model, f"of_{step}")
        names = max(len(o._first_seen) for o in gc.get_objects() if type(o).__name__ == "Judge")
    """
    run = record_script(source, keep_going=True)
    assert (run.origin.step, run.origin.line) == (29, run.line_marked("origin"))
    assert run.variables["names"] < 10


def test_an_old_nan_keeps_its_origin_after_many_others_have_come_and_gone(
    record_script, monkeypatch
):
    """Those that found no room when they were born must not take the room of a later one."""
    monkeypatch.setattr("tdbg.capture.lineage._MOST_PINS", 2)
    monkeypatch.setattr("tdbg.sinks.flight._MOST_STEPS", 4)
    run = record_script("""
        import torch
        model, bank = torch.nn.Linear(2, 2), {}
        optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
        for step in range(30):
            if 1 <= step <= 4:
                bank[step] = torch.full((1,), -1.0).sqrt()
            if step == 6:
                del bank[1], bank[2]
            if step == 8:
                bank[step] = torch.full((1,), -1.0).log()  # origin
            model(torch.ones(2) * (bank[8] if step == 29 else 1)).sum().backward()
            optimizer.step()
    """)
    assert (run.origin.step, run.origin.op) == (8, "log")


def test_the_rows_of_one_data_set_are_not_compared_with_each_other(record_script):
    run = record_script("""
        import gc, torch
        data = torch.arange(200.0).view(100, 2)
        rows, model = list(data), torch.nn.Linear(2, 2)
        optimizer = torch.optim.SGD(model.parameters(), lr=1e-5)
        for step in range(3):
            batch = torch.stack(rows)
            log = max((o for o in gc.get_objects() if type(o).__name__ == "Timeline"),
                      key=lambda timeline: timeline.log.serial).log
            writes = max(len(memory.writes()) for memory in log.memories)
            data[90:, 0] += 1
            changed = rows[95].neg()
            model(batch).sum().backward()
            optimizer.step()
    """)
    assert run.variables["writes"] < 50
    assert [run.recording.tensor("stack_1", step)[95, 0] for step in (1, 2)] == [191, 192]
    assert run.recording.tensor("neg_1", 2).tolist() == [-193, -191]


def test_nor_are_rows_whose_layouts_were_forgotten(record_script, monkeypatch):
    monkeypatch.setattr("tdbg.frameworks.torch.buffers._FEWEST_LAYOUTS", 20)
    run = record_script("""
        import gc, torch
        weight, data = torch.ones(2, requires_grad=True), torch.arange(400.0).view(200, 2)
        total = sum(weight * row for row in data)
        log = max((o for o in gc.get_objects() if type(o).__name__ == "Timeline"),
                  key=lambda timeline: timeline.log.serial).log
        writes = max(len(memory.writes()) for memory in log.memories)
        total.sum().backward()
    """)
    assert run.variables["writes"] < 50
    assert run.recording.tensor("weight.grad", 0).tolist() == [39_800, 40_000]


def test_a_step_too_long_for_memory_keeps_its_end_and_its_origin(record_script, monkeypatch):
    monkeypatch.setattr("tdbg.capture.recorder._FEWEST_NODES", 100)
    monkeypatch.setattr("tdbg.capture.lineage._LONG_BLOCK", 100)
    monkeypatch.setattr("tdbg.model.graph._FEWEST_NODES", 300)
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


@pytest.mark.parametrize("forward", ["recur(weight * 1.0)", "model(torch.ones(2))"])
def test_a_long_first_pass_is_forward_with_no_optimizer(record_script, monkeypatch, forward):
    monkeypatch.setattr("tdbg.capture.recorder._FEWEST_NODES", 100)
    source = f"""
        import torch
        def recur(x):
            for turn in range(400):
                x = (x - 9).log() if turn == 150 else x * 1.0  # origin
            return x
        model = torch.nn.Linear(2, 2)
        model.forward = lambda x: recur(x * model.bias)
        weight = torch.ones(2).exp().requires_grad_()
        for step in range(2):
            {forward}.sum().backward()
    """
    run = record_script(source, max_memory="1MB")
    assert (run.origin.step, run.origin.phase, run.origin.node) == (0, "forward", "log_1")
    assert {"setup/exp_1:0", "mul_1:0", "sum_1:0"} <= set(run.recording.tensor_names(0))


def test_a_long_pass_before_the_optimizer_is_made_is_setup(record_script, monkeypatch):
    monkeypatch.setattr("tdbg.capture.recorder._FEWEST_NODES", 100)
    source = """
        import torch
        x = weight = torch.ones(2, requires_grad=True)
        for turn in range(250):
            x = x.sin()
        optimizer = torch.optim.SGD([weight], lr=0.01)
        for step in range(2):
            weight.sum().backward()
            optimizer.step()
    """
    nodes = record_script(source, max_memory="1MB").recording.step(0).nodes
    assert {node.phase for node in nodes if node.op == "sin"} == {"input"}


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
