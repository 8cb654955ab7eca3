"""`eval`."""

import sys
import threading

import numpy as np
import pytest

from tdbg.commands.progress import Cancelled, Progress
from tdbg.errors import UsageError


def test_two_steps_can_be_compared(record_script, tmp_path):
    run = record_script("""
        import torch
        model = torch.nn.Linear(3, 2)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        weights = []
        for step in range(3):
            weights.append(model.weight.detach().numpy().copy())
            model(torch.randn(4, 3)).square().sum().backward()
            optimizer.step()
    """)
    _, before, now = run.variables["weights"]
    data = run.data(f"eval `weight` - `weight@1` -w {tmp_path}/moved.npy")
    assert data["values"] == (now - before).tolist() and data["dtype"] == "float32"
    np.testing.assert_array_equal(np.load(tmp_path / "moved.npy"), now - before)
    assert run.data("ev `weight@-1` - `weight` --step 1")["values"] == data["values"]


@pytest.mark.parametrize(
    "name",
    [
        "head/addmm_1",
        "head/addmm_1:0:DebugIdentity",
        "head/addmm_1:0[0]",
        "cpu:head/addmm_1:0@10",
        "/job:localhost/replica:0/task:0/cpu:0:head/addmm_1:0:DebugIdentity[0]",
        "/job:localhost/replica:0/task:0/device:CPU:0:head/addmm_1:0",
    ],
)
def test_tfdbgs_forms_of_a_name(demo, name):
    assert demo.data(f"eval `{name}`")["values"] == demo.data("pt head/addmm_1:0")["values"]


def test_tfdbgs_debug_ops(demo):
    s = demo.data("pt standardize/div_1")["summary"]
    assert demo.data("eval `standardize/div_1:0:DebugNanCount`")["values"] == [s["nan"]]
    values = demo.data("eval `standardize/div_1:0:DebugNumericSummary`")["values"]
    assert values[:5] == [1, 16 * 3 * 32, s["nan"], 0, s["negative"]]
    assert values[8:12] == [s["min"], s["max"], s["mean"], s["variance"]]
    assert values[12:] == [1, 3, 16, 3, 32]  # float32, the rank and the sizes, as a dump has them


@pytest.mark.parametrize(
    ("expression", "values", "text"),
    [
        ("1 + 2", 3, "3"),
        ("2**70", 2**70, str(2**70)),
        ("`head.weight`.shape", [2, 16], "(2, 16)"),
        ("[len(`head.bias`) * n for n in (1, 2)]", [2, 4], "[2, 4]"),
        ("`head.bias`.dtype", "dtype('float32')", "dtype('float32')"),
        ("`head.bias`.max() > 100", False, "False"),
        ("np.log(np.float32(-1))", "nan", "NaN"),
        ("np.mean([])", "nan", "NaN"),
        ("None", None, "None"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_any_result_is_shown_without_warnings(demo, expression, values, text):
    assert demo.data(f"eval {expression}")["values"] == values
    assert demo.output(f"eval {expression}").splitlines()[-1] == text


def test_what_it_prints_goes_into_the_view(demo, capsys):
    assert "\n42\n" in demo.output("eval print(6 * 7)")
    assert capsys.readouterr().out == ""


def test_long_result_is_cut_unless_all_is_asked_for(demo):
    assert demo.data("eval np.arange(5000)")["is_cut"]
    assert demo.data("eval np.arange(5000) -a")["values"] == list(range(5000))
    assert "4999" not in demo.output("eval list(range(5000))")
    assert "4999]" in demo.output("eval list(range(5000)) -a")


def test_bfloat16_is_summed_without_loss(record_script):
    run = record_script("""
        import torch
        model = torch.nn.Linear(1000, 1, dtype=torch.bfloat16)
        torch.nn.init.ones_(model.weight)
        optimizer = torch.optim.SGD(model.parameters(), lr=0)
        for step in range(2):
            model(torch.ones(1000, dtype=torch.bfloat16)).backward()
            optimizer.step()
    """)
    assert run.data("eval `weight`.sum()")["values"] == 1000


def test_held_values_cannot_be_changed(demo):
    before = demo.data("pt head.bias")["values"]
    with pytest.raises(UsageError, match="read-only"):
        demo.shell.run("eval `head.bias`.fill(7)")
    demo.shell.run("eval (`head.bias`.setflags(write=True), `head.bias`.fill(7))")
    assert demo.data("pt head.bias")["values"] == before


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("1 +", "is no Python expression"),
        ("head.bias", "goes in backticks"),
        ("1 / 0", "ZeroDivisionError: division by zero."),
        ("exit(3)", "SystemExit: 3."),
        ("`head.bias` @ `head.weight`.T", "ValueError: matmul"),
        ("np.testing.assert_equal(1, 2)", "AssertionError: Items are not equal: ACTUAL: 1"),
        ("type('Odd', (), {'__repr__': lambda self: 1 / 0})()", "ZeroDivisionError"),
        ("`head.bais`", "Did you mean head.bias"),
        ("`1 + 1`", "has no tensor '1 + 1'"),
        ("``", "no tensor's name"),
        ("'`head.bias'", "backtick is not closed"),
        ("`head.bias[1]`", "write `head.bias`[1]"),
        ("`head.bias:DebugOther`", "no debug op DebugOther"),
        ("`cuda:0:head.bias`", "was on cpu, not on cuda:0"),
        ("`head.bias@99`", "there is no step 99"),
        ("`head.bias@4`", "step 4 has no values"),
        ("`head.bias`.shape -w shape.npy", "of type tuple"),
    ],
)
def test_any_failure_is_one_line(demo, expression, cause):
    with pytest.raises(UsageError) as raised:
        demo.shell.run(f"eval {expression}")
    assert cause in str(raised.value) and "\n" not in str(raised.value)
    assert not sys.stdin.closed


def test_endless_expression_can_be_cancelled(demo, monkeypatch):
    progress, started = Progress(), threading.Event()
    monkeypatch.setattr(np, "started", started, raising=False)
    canceller = threading.Thread(target=lambda: started.wait(60) and progress.cancel())
    canceller.start()
    stdout = sys.stdout
    with pytest.raises(Cancelled):
        demo.shell.run("eval any(np.started.set() for _ in range(10**9))", progress)
    canceller.join()
    assert sys.stdout is stdout
    assert demo.data("eval 1")["values"] == 1
