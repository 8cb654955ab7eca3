"""What recording costs on an NVIDIA GPU, and how fast the summary kernel reads memory there.

Each workload is trained plainly, and then in each of the chosen ways, in one process.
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
from typing import Any, NamedTuple

import torch
from torch import nn

import tdbg
from tdbg.errors import UsageError

Workload = tuple[nn.Module, Callable[[], torch.Tensor]]

WARM_UP_STEPS = 3
LIGHT_WARM_UP_STEPS = 17  # Light mode runs several of these in full, and then every 16th.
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
    launches: int  # of the summary kernels, per step
    summaries_ms: float  # their time on the device


@contextlib.contextmanager
def recording(**options: Any) -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder:
        with tdbg.record(Path(folder) / "recording", **options):
            yield
        if (status := tdbg.open(Path(folder) / "recording").status) != "ok":
            raise SystemExit(f"the recording's status is {status}")


WAYS = {
    "anomaly": torch.autograd.detect_anomaly,
    "python": functools.partial(recording, engine="python"),
    "native": functools.partial(recording, engine="native"),
    "light": functools.partial(recording, engine="python", light=True),
    "native-light": functools.partial(recording, engine="native", light=True),
}


def measure(name: str, way: str | None, steps: int) -> Run:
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

    with WAYS[way]() if way else contextlib.nullcontext():
        train(LIGHT_WARM_UP_STEPS if way and "light" in way else WARM_UP_STEPS)
        torch.cuda.reset_peak_memory_stats()
        times = [train(steps) for _ in range(ROUNDS)]
        peak = torch.cuda.max_memory_allocated() / 1e6
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            train(1)
    events = profile.profiler.kineto_results.events()
    names = [event.name() for event in events]
    ours = [event.duration_ns() for event in events if event.name().startswith("summarize")]
    # Both `train` and the profiler end with a wait for the whole device.
    waits = sum(name in ("cudaStreamSynchronize", "cudaEventSynchronize") for name in names)
    return Run(times, peak, waits, len(ours), sum(ours) / 1e6)


def overhead(names: list[str], ways: list[str], steps: int) -> None:
    print("| Workload | Way | Step | Peak device memory | Waits a step | Summaries a step |")
    print("|---|---|---|---|---|---|")
    for name in names:
        plain = measure(name, None, steps)
        base = statistics.median(plain.step_ms)
        print(f"| {name} | plain | {base:.1f} ms | {plain.peak_mb:,.0f} MB | {plain.waits} | |")
        for way in ways:
            try:
                run = measure(name, way, steps)
            except UsageError as error:  # The native engine cannot run with every PyTorch.
                print(f"| {name} | {way} | {error} | | | |", flush=True)
                continue
            ratios = sorted(ms / base for ms in run.step_ms)
            cells = [
                f"{statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})",
                f"{run.peak_mb - plain.peak_mb:+,.0f} MB",
                f"{run.waits:,}",
                f"{run.launches:,} launches, {run.summaries_ms:.1f} ms" if run.launches else "",
            ]
            print(f"| {name} | {way} | {' | '.join(cells)} |", flush=True)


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
    from tdbg.frameworks.torch.buffers import Plans
    from tdbg.frameworks.torch.gpu import cuda, reductions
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
        "bfloat16, 12 MB": large[:768].bfloat16(),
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


def lists() -> None:
    from tdbg.capture.keeper import Keeper
    from tdbg.frameworks.torch import buffers
    from tdbg.frameworks.torch.gpu import cuda
    from tdbg.frameworks.torch.gpu.devices import DeviceSummaries

    devices, plans = DeviceSummaries(Keeper(0, buffers)), buffers.Plans()

    def times(places: list[Any], block: Callable[[], Any]) -> tuple[float, float]:
        """The host's and the device's, in microseconds."""
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(20_000_000)  # The host gets ahead, so the device never waits for it.
        start.record()
        started = time.perf_counter()
        with block():
            for storage, layout in places:
                devices.start(storage, layout, True)
        host = time.perf_counter() - started
        end.record()
        end.synchronize()
        devices.wait()
        return 1e6 * host, 1000 * start.elapsed_time(end)

    with torch.device("cuda"):
        weights = [weight.detach() for weight in gpt(1)[0].parameters()]
    ways = {"one each": contextlib.nullcontext, "together": devices.together}
    print(f"| GPT-2's {len(weights)} weights | Launches | Host, a tensor | Device | Its rate |")
    print("|---|---|---|---|---|")
    for dtype in ("float32", "bfloat16"):
        places = [plans.locate(weight.to(getattr(torch, dtype))) for weight in weights]
        size = sum(layout.nbytes for _, layout in places)
        for way, block in ways.items():
            rounds = [times(places, block) for _ in range(10)][1:]  # The first one compiles.
            host, device = map(statistics.median, zip(*rounds, strict=True))
            cells = f"{host / len(places):.1f} µs | {device:,.0f} µs | {size / device / 1e3:,.0f}"
            print(f"| {dtype}, {size / 1e6:.0f} MB | {way} | {cells} GB/s |")
    if devices.has_failed or not cuda.gpus().can_launch_lists:
        raise SystemExit("the kernel for lists failed")


KERNELS = {"kernel": kernel, "lists": lists}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [*KERNELS, *WORKLOADS]
    parser.add_argument("names", nargs="*", default=names, help=", ".join(names))
    parser.add_argument("--steps", type=int, default=4, help=f"in each of {ROUNDS} rounds")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=[*WAYS], help="besides plain")
    options = parser.parse_args()
    if unknown := set(options.names) - set(names):
        parser.error(f"there is no benchmark called {min(unknown)!r}")
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    warnings.simplefilter("ignore")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}\n")
    for name in filter(KERNELS.__contains__, options.names):
        KERNELS[name]()
        print(flush=True)
    if workloads := [name for name in options.names if name in WORKLOADS]:
        overhead(workloads, options.ways, options.steps)


if __name__ == "__main__":
    main()
