"""`import tdbg`."""

import _thread
import json
import subprocess
import sys
import threading
import time
import warnings

import numpy as np
import pytest
import torch

import tdbg
from tdbg.recording import folder


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TDBG_DIR", raising=False)


def train(steps, bad_step=None):
    torch.manual_seed(0)
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(steps):
        loss = model(torch.ones(2, 4)).sum() + torch.tensor(-1.0 if step == bad_step else 1.0).log()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return model


def test_a_block_is_recorded_and_its_values_can_be_read(capfd):
    with tdbg.record("a") as path:
        model = train(3)
    recording = tdbg.open(path)
    assert (recording.status, recording.steps, recording.origin) == ("ok", 3, None)
    assert "addmm_1:0" in recording.tensor_names()
    after = recording.tensor("weight") - np.float32(0.1) * recording.tensor("weight.grad")
    np.testing.assert_allclose(after, model.weight.detach().numpy(), rtol=1e-6)
    assert capfd.readouterr().err.splitlines() == [
        "tdbg: recording to a",
        "tdbg: no harmful NaN or Inf in 3 steps. Recorded in a",
    ]


def test_budgets_that_stand_for_no_limit_do_not_stop_the_recording():
    with pytest.raises(tdbg.Harm), tdbg.record(max_disk=10**23, max_memory="99999999999TB"):
        train(3, bad_step=2)


def test_an_open_recording_outlasts_a_change_of_folder(tmp_path, monkeypatch):
    with tdbg.record("a"):
        train(2)
    recording = tdbg.open("a")
    monkeypatch.chdir("a/parts")
    assert recording.path == tmp_path / "a"
    assert recording.tensor("addmm_1:0").shape == (2, 1)


def test_harm_is_raised_and_a_second_block_starts_afresh():
    with pytest.raises(tdbg.Harm, match="tdbg report"), tdbg.record():
        train(5, bad_step=2)
    assert tdbg.open().origin.step == 2
    with tdbg.record():
        train(4)
    assert (tdbg.open().status, tdbg.open().steps) == ("ok", 4)


def test_an_inner_block_has_its_own_recording_and_the_outer_one_goes_on():
    with pytest.raises(tdbg.Harm), tdbg.record("outer"):
        train(2)
        with pytest.raises(tdbg.Harm), tdbg.record("inner"):
            train(5, bad_step=1)
        train(5, bad_step=3)
    assert (tdbg.open("inner").origin.step, tdbg.open("outer").origin.step) == (1, 3)


@pytest.mark.parametrize(
    ("error", "status"),
    [(KeyError("mine"), "error"), (SystemExit(0), "ok"), (KeyboardInterrupt(), "incomplete")],
)
def test_the_programs_exception_passes_through(error, status):
    with pytest.raises(type(error)) as caught, tdbg.record("a"):
        train(2)
        raise error
    assert caught.value is error
    assert tdbg.open("a").status == status


def hooks():
    loading = torch.utils.data
    owners = [torch, torch.Tensor, torch.nn.Module, torch.autograd, threading.Thread, warnings]
    owners += [torch.optim.Optimizer, torch.amp.GradScaler, loading.dataloader._BaseDataLoaderIter]
    return (
        [{name: value for name, value in vars(o).items() if callable(value)} for o in owners],
        torch._C._len_torch_dispatch_stack(),
        {
            name: len(value)
            for module in (torch.nn.modules.module, sys.modules["torch.optim.optimizer"])
            for name, value in vars(module).items()
            if name.startswith("_global") and isinstance(value, dict) and "kwargs" not in name
        },
    )


@pytest.mark.parametrize("ending", ["finished", "harmed", "abandoned"])
def test_no_hook_or_thread_is_left_behind(ending):
    train(1)
    before, threads = hooks(), _thread._count()
    try:
        with tdbg.record("a", max_memory="1MB") as path:
            train(1)
            if ending == "abandoned":
                path.rename("elsewhere")
            train(100, bad_step=1 if ending == "harmed" else None)
    except tdbg.Harm:
        assert ending == "harmed"
    assert hooks() == before
    for _ in range(3000):
        if _thread._count() <= threads:
            break
        time.sleep(0.01)
    assert _thread._count() <= threads


def test_the_program_sees_no_thread_of_ours():
    before = threading.enumerate()
    with tdbg.record("a"):
        train(1)
        assert threading.enumerate() == before


def test_step_overrides_the_guess_and_does_nothing_unrecorded():
    tdbg.step()
    with tdbg.record("a"):
        model = torch.nn.Linear(4, 1)
        for _ in range(3):
            for _ in range(2):
                with torch.no_grad():
                    model(torch.ones(4))
            tdbg.step()
    tdbg.step()
    assert tdbg.open("a").steps == 3


def test_bad_arguments_are_refused_before_the_block_runs(tmp_path):
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken/mine").touch()
    for arguments, why in [({"out": "taken"}, "already exists"), ({"max_disk": "x"}, "a size")]:
        with pytest.raises(tdbg.UsageError, match=why), tdbg.record(**arguments):
            pytest.fail("the block ran")


def test_open_says_what_is_wrong(tmp_path):
    for path, why in [(None, "no recording in"), ("gone", "no such folder"), (".", "not a rec")]:
        with pytest.raises(tdbg.UsageError, match=why):
            tdbg.open(path)
    with tdbg.record("empty"):
        pass
    with pytest.raises(tdbg.UsageError, match="holds no ops"):
        tdbg.open("empty").tensor("x")
    with tdbg.record("a"):
        train(2)
    with pytest.raises(tdbg.UsageError, match="Did you mean addmm_1:0"):
        tdbg.open("a").tensor("addm_1:0")
    with pytest.raises(tdbg.UsageError, match="no step 7"):
        tdbg.open("a").tensor("addmm_1:0", 7)
    manifest = folder.manifest("a") | {"format": 2}
    (tmp_path / "a/recording.json").write_text(json.dumps(manifest))
    with pytest.raises(tdbg.UsageError, match="Upgrade tdbg"):
        tdbg.open("a")


def test_importing_the_api_imports_no_framework():
    code = "import sys, tdbg; tdbg.open, tdbg.record; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
