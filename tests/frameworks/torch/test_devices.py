"""The path of a GPU: summaries by torch ops, read once a step. Here it runs on the CPU."""

import math
import re
from pathlib import Path

import pytest
import torch

from tdbg.frameworks.torch import buffers, devices
from tdbg.frameworks.torch.buffers import to_numpy
from tdbg.model.summary import Summary
from tdbg.summaries import summarize

FAULTY = Path(__file__).parents[2] / "programs" / "faulty"
# On a device, a write outside the ops is noticed only where it fills fresh memory.
BY_OPS = [path for path in sorted(FAULTY.glob("*.py")) if "writes_into" not in path.name]
HEALTHY = FAULTY.with_name("healthy")


@pytest.fixture
def as_if_on_a_device(monkeypatch):
    """No memory counts as the host's, so every tensor takes the path of a device."""
    monkeypatch.setattr(buffers, "HOST", "none")


@pytest.mark.parametrize(
    "dtype",
    [
        torch.float64,
        torch.float32,
        torch.bfloat16,
        torch.float8_e5m2,
        torch.complex64,
        torch.int16,
        torch.bool,
    ],
    ids=str,
)
@pytest.mark.parametrize("special", [0.0, math.nan, -math.inf])
def test_torch_ops_give_the_summary_of_the_kernel(dtype, special, monkeypatch):
    monkeypatch.setattr(devices, "_CHUNK", 16)
    values = torch.randn(7, 9, generator=torch.Generator().manual_seed(0)) * 5 + 2
    values[:, :3] = special if dtype.is_floating_point or dtype.is_complex else 0
    tensor = values.to(dtype).T
    numbers = devices.summarize_on_device(tensor).tolist()
    found, expected = Summary(*map(int, numbers[:6]), *numbers[6:]), summarize(to_numpy(tensor))
    assert found.agrees_with(expected, 1e-6)
    assert (found.zero, found.negative) == (expected.zero, expected.negative)
    assert found.variance == pytest.approx(expected.variance, rel=1e-4)


@pytest.mark.usefixtures("as_if_on_a_device")
def test_summaries_are_read_once_a_step(record_script, monkeypatch):
    reads, read = [], devices.DeviceSummaries.read
    monkeypatch.setattr(
        devices.DeviceSummaries, "read", lambda self: (reads.append(len(self.waiting)), read(self))
    )
    run = record_script("""
        import torch
        model = torch.nn.Linear(3, 3)
        optimizer = torch.optim.Adam(model.parameters())
        for step in range(10):
            loss = model(torch.randn(4, 3)).square().mean()
            loss.backward()
            optimizer.step()
    """)
    assert run.report["steps"] == 10
    assert len(list(filter(None, reads))) == 10 + 1  # and once at the end
    assert run.recording.tensor("mean_1", 9) == run.variables["loss"].item()


@pytest.mark.usefixtures("as_if_on_a_device")
@pytest.mark.parametrize("path", BY_OPS[::4], ids=lambda path: path.stem)
def test_origins_are_the_same(record_script, path):
    origin = record_script(path).origin
    assert re.search(
        rf"# origin: step {origin.step} ", path.read_text().splitlines()[origin.line - 1]
    )


@pytest.mark.usefixtures("as_if_on_a_device")
@pytest.mark.parametrize("path", sorted(HEALTHY.glob("*.py"))[::4], ids=lambda path: path.stem)
def test_there_is_no_alarm(record_script, path):
    assert record_script(path).report["status"] == "ok"
