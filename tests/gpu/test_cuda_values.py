"""Values of a run on the GPU: replayed there bit for bit, and elsewhere honestly or not at all."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from tdbg.analysis.job import Job
from tdbg.frameworks.torch.buffers import to_numpy

SOURCE = """
    import torch
    import torch.nn.functional as F
    from torch import nn
    torch.manual_seed(0)
    model = nn.ModuleDict({"conv": nn.Conv1d(8, 64, 3), "mix": nn.Linear(64, 192)}).cuda()
    optimizer = torch.optim.AdamW(model.parameters(), fused=True)
    generator = torch.Generator("cuda").manual_seed(1)
    for step in range(4):
        before = model.mix.weight.detach().cpu()
        features = model.conv(torch.randn(4, 8, 34).cuda()).transpose(1, 2).tanh()
        noise = torch.randn(4, 32, 64, device="cuda", generator=generator)
        dropped = F.dropout(features + noise, 0.3)
        with torch.autocast("cuda", torch.bfloat16):
            q, k, v = model.mix(dropped)[:, None].chunk(3, -1)
            with nn.attention.sdpa_kernel(nn.attention.SDPBackend.FLASH_ATTENTION):
                mixed = F.scaled_dot_product_attention(q, k, v, dropout_p=0.2)
        order = features.round().argsort(stable=False)
        loss = mixed.float().square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    gradient = model.mix.weight.grad
"""
NAMES = {
    "before": "mix.weight",
    "features": "tanh_1",
    "dropped": "native_dropout_1",
    "mixed": "scaled_dot_product_flash_attention_1",
    "loss": "mean_1",
    "gradient": "mix.weight.grad",
}
READER = """
import json, sys, warnings, tdbg
recording, said = tdbg.open(sys.argv[1]), {}
warnings.simplefilter("error", RuntimeWarning)
for name in sys.argv[2:]:
    try:
        said[name] = float(recording.tensor(name, 3).astype("float64").sum())
    except Exception as error:
        said[name] = f"{type(error).__name__}: {error}"
print(json.dumps(said))
"""


def read_in_new_process(run, names, **environment):
    command = [sys.executable, "-c", READER, run.folder, *names]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_replay_gives_the_bits_that_the_program_computed(record_script):
    run = record_script(SOURCE)
    for variable, name in NAMES.items():
        expected = to_numpy(run.variables[variable])
        np.testing.assert_array_equal(run.recording.tensor(name, 3), expected, err_msg=name)
    said = read_in_new_process(run, ["native_dropout_1"])
    assert said["native_dropout_1"] == pytest.approx(run.variables["dropped"].double().sum().item())


def test_without_a_gpu_what_cannot_be_the_same_says_so(record_script):
    run = record_script(SOURCE)
    sort = next(name for name in run.recording.tensor_names(3) if name.endswith("sort_1:1"))
    said = read_in_new_process(run, [*NAMES.values(), sort], CUDA_VISIBLE_DEVICES="")
    assert said["mix.weight"] == pytest.approx(run.variables["before"].double().sum().item())
    assert "rounding" in said["tanh_1"] or "other values" in said["tanh_1"]
    assert "drew its random numbers on cuda:0" in said["native_dropout_1"]
    assert "broke its ties on cuda:0" in said[sort]
    assert said["mean_1"].startswith("ValueUnavailable")


def test_the_ops_of_a_step_have_the_names_and_lines_that_they_have_on_the_cpu(record_script):
    source = """
        import torch
        from torch.utils.checkpoint import checkpoint
        model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.Tanh()).to("{0}")
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1, foreach=False)
        for step in range(3):
            x = torch.ones(2, 4, device="{0}", requires_grad=True)
            y = model(x).sin()
            (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
            y = checkpoint(lambda z: model(z).cos(), y, use_reentrant=True)
            loss = y.sum() + slope.square().sum()
            loss.backward()
            optimizer.step()
    """
    logs = []
    for device in ("cpu", "cuda"):
        nodes = Job(record_script(source.format(device)).folder).part.step(2).nodes()
        # A sum of gradients belongs to its last term, and the threads' order of nodes differs.
        nodes = [node for node in nodes if node.op != "add"]
        logs.append(sorted((n.name.rpartition("_")[0], n.location.line) for n in nodes))
    assert logs[0] == logs[1]


def test_a_view_is_summarised_after_the_stream_that_writes_it(record_script):
    path = Path(__file__).parent / "programs/healthy/view_before_the_side_stream_is_done.py"
    step = Job(record_script(path).folder).part.step(5)
    assert step.tensors["slice_1:0"].summary.nan == 0


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.uint8], ids=str)
def test_tensors_of_many_programs_and_of_more_than_two_billion_elements(dtype, record_script):
    run = record_script(f"""
        import torch
        x = torch.ones(2**31 + 4099, dtype={dtype}, device="cuda")
        x[2**31 + 5], x[77] = 3, 0
        y = x.neg().neg()[1:]
        z = (torch.randn(3000, 4099, device="cuda") * 3 + 50).to({dtype})[:, 7:].clone()
    """)
    tensors = {t.node.op: t.summary for t in Job(run.folder).part.step(0).tensors.values()}
    assert (tensors["ones"].positive, tensors["ones"].mean) == (2**31 + 4099, 1)
    z, found = run.variables["z"].double(), tensors["clone"]
    assert (found.min, found.max) == (z.min().item(), z.max().item())
    assert found.mean == pytest.approx(z.mean().item(), 1e-6)
    assert found.variance == pytest.approx(z.var(correction=0).item(), 1e-5)
    slices = [t for t in Job(run.folder).part.step(0).tensors.values() if t.node.op == "slice"]
    found = slices[0].summary
    assert (found.zero, found.positive, found.max) == (1, 2**31 + 4097, 3)
