"""The path of a GPU: summaries by torch ops, read once a step. Here it runs on the CPU."""

import functools
import math
import re
from pathlib import Path

import pytest
import torch

from tdbg.analysis.job import Job
from tdbg.analysis.replaying.replay import Replayer
from tdbg.errors import ValueUnavailable
from tdbg.frameworks.torch import buffers
from tdbg.frameworks.torch.buffers import to_numpy
from tdbg.frameworks.torch.gpu import devices, reductions
from tdbg.model.summary import ROW, Summary
from tdbg.summaries import reader, summarize

FAULTY = Path(__file__).parents[2] / "programs" / "faulty"
# NumPy cannot write a device's memory.
BY_OPS = [path for path in sorted(FAULTY.glob("*.py")) if "numpy_writes" not in path.name]
NEED_A_WAIT = FAULTY / "ctypes_writes_into_tensor.py", FAULTY / "average_of_weights_never_called.py"
HEALTHY = FAULTY.with_name("healthy")


@pytest.fixture
def as_if_on_a_device(monkeypatch):
    """No memory counts as the host's, so every tensor takes the path of a device."""
    monkeypatch.setattr(buffers, "HOST", "none")


@pytest.fixture
def with_a_quick_device(as_if_on_a_device, monkeypatch):
    """Its rows come as late, but from the kernel: for whole programs, torch ops take minutes."""
    reader_of = functools.cache(reader)

    def by_kernel(tensor):
        read = reader_of(str(tensor.dtype).removeprefix("torch."), tensor.shape, tensor.stride())
        return torch.tensor(ROW.unpack(read(tensor.data_ptr())), dtype=torch.float64, device="cpu")

    monkeypatch.setattr(reductions, "summarize", by_kernel)


@pytest.mark.parametrize(
    "dtype",
    [
        torch.float64,
        torch.float32,
        torch.bfloat16,
        torch.float8_e5m2,
        torch.complex64,
        torch.complex128,
        torch.int16,
        torch.bool,
    ],
    ids=str,
)
@pytest.mark.parametrize("special", [0.0, math.nan, -math.inf])
def test_torch_ops_give_the_summary_of_the_kernel(dtype, special, monkeypatch):
    monkeypatch.setattr(reductions, "_CHUNK", 16)
    values = torch.randn(7, 9, generator=torch.Generator().manual_seed(0)) * 5 + 2
    values[:, :3] = special if dtype.is_floating_point or dtype.is_complex else 0
    tensor = (values.to(dtype) * (1 + 0.3j) if dtype.is_complex else values.to(dtype)).T
    found = Summary.unpack(reductions.pack(reductions.summarize(tensor).tolist()))
    expected = summarize(to_numpy(tensor))
    assert found.agrees_with(expected)
    assert found.variance == pytest.approx(expected.variance, rel=1e-4)


@pytest.mark.usefixtures("as_if_on_a_device")
def test_summaries_are_read_once_a_step(record_script, monkeypatch):
    reads, read = [], devices.DeviceSummaries.read
    monkeypatch.setattr(
        devices.DeviceSummaries, "read", lambda self: (reads.append(self.has_unread), read(self))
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


@pytest.mark.usefixtures("with_a_quick_device")
@pytest.mark.parametrize("path", sorted({*BY_OPS[::4], *NEED_A_WAIT}), ids=lambda path: path.stem)
def test_origins_are_the_same(record_script, path):
    origin = record_script(path).origin
    assert re.search(
        rf"# origin: step {origin.step} ", path.read_text().splitlines()[origin.line - 1]
    )


@pytest.mark.usefixtures("with_a_quick_device")
@pytest.mark.parametrize("path", sorted(HEALTHY.glob("*.py"))[::4], ids=lambda path: path.stem)
def test_there_is_no_alarm(record_script, path):
    assert record_script(path).report["status"] == "ok"


@pytest.mark.usefixtures("as_if_on_a_device")
def test_a_kernel_that_only_reads_a_tensor_is_not_said_to_write_it(record_script, step_of):
    run = record_script("""
        import ctypes
        import torch
        read, written, replaced = torch.ones(4), torch.ones(4), torch.ones(4)
        read.data_ptr(), replaced.data_ptr()
        ctypes.memset(written.data_ptr(), 0, 4)  # kernel
        replaced.zero_()
        result = read + written + replaced
    """)
    writes = [node for node in step_of(run, 0).nodes() if node.op == "external_write"]
    assert [node.location.line for node in writes] == [run.line_marked("kernel")]
    assert run.recording.tensor("add_2").tolist() == [1, 2, 2, 2]


@pytest.mark.usefixtures("as_if_on_a_device")
def test_an_optimizer_with_its_own_kernel_is_checked(record_script):
    run = record_script("""
        import ctypes
        import torch

        class Native(torch.optim.Optimizer):
            def step(self):
                address = self.param_groups[0]["params"][0].untyped_storage().data_ptr()
                ctypes.memset(address, 0xFF if step == 2 else step, 4)

        model = torch.nn.Linear(3, 1)
        optimizer = Native(model.parameters(), {})
        for step in range(5):
            model(torch.ones(3)).sum().backward()
            optimizer.step()  # origin
    """)
    assert (run.origin.step, run.origin.line) == (2, run.line_marked("origin"))


def test_what_only_the_missing_device_could_give_is_refused(record_script):
    run = record_script("""
        import torch
        x = torch.tensor([3.0, 1.0, 2.0, 1.0])
        noise = torch.randn(5000)
        x.sort(), x.sort(stable=True), x.topk(2), x.topk(3), x.neg()
    """)
    part = Job(run.folder).part
    tensors, replayer = part.step(0).tensors, Replayer(part, part.status)
    for tensor in tensors.values():
        tensor.layout.device = "xpu:0"
    assert replayer.value(tensors["sort_2:1"]).tolist() == [1, 3, 2, 0]
    assert replayer.value(tensors["topk_1:1"]).tolist() == [0, 2]
    assert tensors["sort_2:1"] not in replayer.rounded  # It only moves elements.
    replayer.value(tensors["neg_1:0"])
    assert tensors["neg_1:0"] in replayer.rounded
    for name, why in {"randn_1:0": "random", "sort_1:1": "ties", "topk_2:1": "ties"}.items():
        with pytest.raises(ValueUnavailable, match=f"{why}.* on xpu:0, which replay cannot"):
            replayer.value(tensors[name])
