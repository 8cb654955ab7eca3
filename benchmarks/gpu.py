"""What recording costs on an NVIDIA GPU, and how fast the summary kernel reads memory there.

Each workload is trained plainly, under `detect_anomaly` and under tdbg, in one process.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import gc
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import torch
from torch import nn

import tdbg

Workload = tuple[nn.Module, Callable[[], torch.Tensor]]

WARM_UP_STEPS = 3
ROUNDS = 3


def mlp() -> Workload:
    model = nn.Sequential()
    for _ in range(8):
        model.extend([nn.Linear(4096, 4096), nn.ReLU()])
    features, targets = torch.randn(2, 16384, 4096).unbind()
    return model, lambda: nn.functional.mse_loss(model(features), targets)


def gpt(batch: int) -> Workload:
    """GPT-2 small."""
    import transformers

    model = transformers.GPT2LMHeadModel(transformers.GPT2Config())
    tokens = torch.randint(50257, (batch, 1024))
    return model, lambda: model(tokens, labels=tokens).loss


def resnet() -> Workload:
    """ResNet-50."""
    import transformers

    model = transformers.ResNetForImageClassification(transformers.ResNetConfig(num_labels=1000))
    model.to(memory_format=torch.channels_last)
    images = torch.randn(256, 3, 224, 224).to(memory_format=torch.channels_last)
    labels = torch.randint(1000, (256,))
    return model, lambda: model(images, labels=labels).loss


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "mlp": mlp,
    "gpt-8": functools.partial(gpt, 8),
    "gpt-32": functools.partial(gpt, 32),
    "resnet": resnet,
}


class Run(NamedTuple):
    step_ms: list[float]
    peak_mb: float
    waits: float  # of the host for the device, per step


@contextlib.contextmanager
def recording() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder:
        with tdbg.record(Path(folder) / "recording"):
            yield
        if (status := tdbg.open(Path(folder) / "recording").status) != "ok":
            raise SystemExit(f"the recording's status is {status}")


WAYS = {
    "plain": contextlib.nullcontext,
    "anomaly": torch.autograd.detect_anomaly,
    "tdbg": recording,
}


def measure(name: str, way: str, steps: int) -> Run:
    gc.collect()
    torch.manual_seed(0)
    with torch.device("cuda"):
        model, loss_of = WORKLOADS[name]()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)

    def train(count: int) -> float:
        started = time.perf_counter()
        for _ in range(count):
            optimizer.zero_grad()
            with torch.autocast("cuda", torch.bfloat16):
                loss = loss_of()
            loss.backward()
            optimizer.step()
        torch.cuda.synchronize()
        return 1000 * (time.perf_counter() - started) / count

    with WAYS[way]():
        train(WARM_UP_STEPS)
        torch.cuda.reset_peak_memory_stats()
        times = [train(steps) for _ in range(ROUNDS)]
        peak = torch.cuda.max_memory_allocated() / 1e6
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            train(1)
    names = [event.name() for event in profile.profiler.kineto_results.events()]
    # Both `train` and the profiler end with a wait for the whole device.
    waits = sum(name in ("cudaStreamSynchronize", "cudaEventSynchronize") for name in names)
    return Run(times, peak, waits)


def overhead(names: list[str], steps: int) -> None:
    print("| Workload | Plain step | `detect_anomaly` | tdbg | Peak device memory | Waits a step |")
    print("|---|---|---|---|---|---|")
    for name in names:
        plain, anomaly, recorded = (measure(name, way, steps) for way in WAYS)
        base = statistics.median(plain.step_ms)
        ratios = (sorted(ms / base for ms in run.step_ms) for run in (anomaly, recorded))
        cells = [
            name,
            f"{base:.1f} ms",
            *(f"{statistics.median(r):.2f} ({r[0]:.2f} to {r[-1]:.2f})" for r in ratios),
            f"{plain.peak_mb:,.0f} MB + {recorded.peak_mb - plain.peak_mb:,.0f} MB",
            " / ".join(f"{run.waits:,}" for run in (plain, anomaly, recorded)),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


def microseconds(action: Callable[[], object], repeats: int) -> float:
    action()
    times = []
    for _ in range(ROUNDS):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(repeats):
            action()
        end.record()
        end.synchronize()
        times.append(1000 * start.elapsed_time(end) / repeats)
    return statistics.median(times)


def kernel() -> None:
    from tdbg.frameworks.torch import cuda, reductions
    from tdbg.frameworks.torch.buffers import Plans
    from tdbg.model.summary import NO_ROW

    large = torch.randn(2**15, 2**13, device="cuda")
    tensors = {
        "float32, 1 GB": large,
        "bfloat16, 512 MB": large.bfloat16(),
        "bool, 256 MB": large > 0,
        "float64, 2 GB": large.double(),
        "float32, half of each row": large[:, : 2**12],
        "float32, half -Inf": large.masked_fill(large < 0, -torch.inf),
        "float32, 16 MB": large[:512],
        "float32, 4 KB": large[0, :1024],
    }
    print("| Tensor | `torch.sum` | Triton kernel | Its rate | By torch ops |")
    print("|---|---|---|---|---|")
    gpus = cuda.gpus()
    for name, tensor in tensors.items():
        storage, layout = Plans().locate(tensor)
        lane = gpus.lane(storage, layout.gpu, True)
        ours = microseconds(
            functools.partial(gpus.start, bytearray(NO_ROW), storage, layout, lane), 20
        )
        gpus.wait()
        theirs = microseconds(tensor.sum, 20)
        by_ops = microseconds(functools.partial(reductions.summarize, tensor), 2)
        rate = layout.nbytes / ours / 1e3
        print(
            f"| {name} | {theirs:,.0f} µs | {ours:,.0f} µs | {rate:,.0f} GB/s | {by_ops:,.0f} µs |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = ["kernel", *WORKLOADS]
    parser.add_argument("names", nargs="*", default=names, help=", ".join(names))
    parser.add_argument("--steps", type=int, default=5, help=f"in each of {ROUNDS} rounds")
    options = parser.parse_args()
    if unknown := set(options.names) - set(names):
        parser.error(f"there is no benchmark called {min(unknown)!r}")
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    warnings.simplefilter("ignore")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    if "kernel" in options.names:
        kernel()
        print()
    if workloads := [name for name in options.names if name != "kernel"]:
        overhead(workloads, options.steps)


if __name__ == "__main__":
    main()
