"""The order of the timer's calls, with CUDA's replaced. tests/gpu has the real ones."""

import contextlib
import types

import pytest
import torch

from tdbg.frameworks.torch import engine, internals
from tdbg.frameworks.torch.gpu import gpu_timer

SOURCE = """
    import torch
    model = torch.nn.Linear(4, 3)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(18):
        optimizer.zero_grad()
        model(torch.ones(2, 4)).sum().backward()
        torch.linalg.svdvals(torch.ones(2, 2))
        optimizer.step()
"""


@pytest.fixture
def cuda(monkeypatch):
    """Each op is taken to run on a GPU, which is always done, and to take it 2 ms."""
    fake = types.SimpleNamespace(calls=[], made=0, is_broken=False)

    class Event:
        def __init__(self, enable_timing=False):
            self.kind, fake.made = "event" if enable_timing else "marker", fake.made + 1

        def record(self, stream):
            if fake.is_broken and len(fake.calls) > 10:
                raise RuntimeError("CUDA error")
            fake.calls.append(self.kind)

        def query(self):
            return True

        def elapsed_time(self, end):
            return 2.0

    calls = types.SimpleNamespace(
        Event=Event,
        current_stream=lambda index: types.SimpleNamespace(query=lambda: True),
        device=lambda index: contextlib.nullcontext(),
        is_initialized=lambda: True,
        _sleep=lambda cycles: fake.calls.append("spin"),
    )
    monkeypatch.setattr(gpu_timer, "torch", types.SimpleNamespace(cuda=calls))
    gpu_of = gpu_timer.GpuTimer._gpu_of
    monkeypatch.setattr(gpu_timer.GpuTimer, "_gpu_of", lambda *given: gpu_of(*given) or 0)
    monkeypatch.setattr(engine, "_has_gpu", lambda: True)
    monkeypatch.setattr(internals, "is_capturing_graph", lambda: False)
    monkeypatch.setattr(internals, "current_stream_handle", lambda index: 0)
    return fake


@pytest.mark.parametrize("name", ["python", "native"])
def test_sampled_steps_get_events_from_a_pool(record_script, cuda, name):
    run = record_script(SOURCE, engine=name)
    assert set(cuda.calls) == {"event"} and cuda.made < len(cuda.calls) / 2
    with_events = [n for n in range(18) if run.data(f"lp -d accelerator --step {n}")["nodes"]]
    assert with_events == [0, 1, 2, 16]
    nodes = run.data("lp -d accelerator --step 16")["nodes"]
    assert {"addmm", "mm", "add", "linalg_svdvals"} <= {node["op"] for node in nodes}
    assert {node["op_time"] for node in nodes} == {2000}


def test_light_mode_has_no_events_and_only_a_prompt_has_spins(record_script, cuda, monkeypatch):
    record_script(SOURCE, light=True)
    assert not cuda.calls
    always = property(lambda _: True, lambda *_: None)
    monkeypatch.setattr(gpu_timer.GpuTimer, "is_under_prompt", always, raising=False)
    run = record_script(SOURCE, light=True)
    assert cuda.calls == ["marker", "spin", "event", "event"] * cuda.calls.count("spin")
    assert run.data("lp -d accelerator --step 7")["nodes"]


def test_a_failure_only_ends_the_timing(record_script, cuda):
    cuda.is_broken = True
    run = record_script(SOURCE, engine="python")
    assert (run.exit_code, run.report["steps"], len(cuda.calls)) == (0, 18, 11)
    assert torch.isfinite(run.variables["model"].weight).all()
