"""How near the profile's times are to those of an unrecorded run, and how quick `lp` is.

One process trains in turns: plainly, under `torch.profiler`, and under each engine. The reference
for op time is the time within PyTorch's own ops, or on a GPU that of their kernels.
"""

from __future__ import annotations

import argparse
import io
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
import workloads

import tdbg
from tdbg.ui import plain
from tdbg.ui.shell import Shell

ENGINES = ("python", "native")
_STEPS = 5


def trainer(name: str, device: str) -> Callable[[], None]:
    torch.manual_seed(0)
    with torch.device(device):
        model, loss = workloads.WORKLOADS[name]()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)

    def step() -> None:
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    return step


def plain_ms(step: Callable[[], None], device: str) -> float:
    times = []
    for _ in range(_STEPS):
        started = time.perf_counter()
        step()
        if device != "cpu":
            torch.cuda.synchronize()
        times.append(1000 * (time.perf_counter() - started))
    return statistics.median(times)


def reference_ms(step: Callable[[], None], device: str) -> float:
    kinds = torch.profiler.ProfilerActivity
    sums = []
    for _ in range(_STEPS):
        with torch.profiler.profile(activities=[kinds.CPU, *[kinds.CUDA] * (device != "cpu")]) as p:
            step()
            if device != "cpu":
                torch.cuda.synchronize()
        ops = [event for event in p.events() if event.name.startswith("aten::")]
        own = "self_cpu_time_total" if device == "cpu" else "self_device_time_total"
        sums.append(sum(getattr(event, own) for event in ops) / 1000)
    return statistics.median(sums)


def recorded_ms(step: Callable[[], None], device: str, engine: str) -> tuple[float, float]:
    """The sum of op times on the device, and the length of the step."""
    with tempfile.TemporaryDirectory() as folder:
        with tdbg.record(f"{folder}/r", engine=engine):
            for _ in range(_STEPS + 1 if device == "cpu" else 18):
                step()
        shell = Shell(Path(folder, "r"))
        steps = [number for number in shell.run("lp").data["timed_steps"] if number]
        found = [shell.run(f"lp -d {device} --time_unit ms --step {n}").data for n in steps]
    op_time, duration = (
        statistics.median(d[key] for d in found) for key in ("op_time", "duration")
    )
    return op_time, duration


def compare(name: str, device: str, rounds: int) -> None:
    step = trainer(name, device)
    plain_ms(step, device)
    rows: dict[str, list[tuple[float, ...]]] = {engine: [] for engine in ENGINES}
    for _ in range(rounds):
        for engine in ENGINES:
            whole, reference = plain_ms(step, device), reference_ms(step, device)
            op_time, duration = recorded_ms(step, device, engine)
            rows[engine].append((reference, op_time, op_time / reference, duration / whole))
    for engine, found in rows.items():
        reference, op_time, ratio, length = map(statistics.median, zip(*found, strict=True))
        ratios = [row[2] for row in found]
        print(
            f"| {name} | {engine} | {reference:,.1f} ms | {op_time:,.1f} ms "
            f"| {ratio:.2f} ({min(ratios):.2f} to {max(ratios):.2f}) | {length:.2f} |",
            flush=True,
        )


def time_commands(count: int = 100_000) -> None:
    model = torch.nn.Linear(4, 4)
    with tempfile.TemporaryDirectory() as folder:
        with tdbg.record(f"{folder}/r"):
            x = model(torch.ones(4))
            for _ in range(count // 2):
                x = x.neg()
            x.sum().backward()
        shell = Shell(Path(folder, "r"))
        print(f"\n| Command, on {count:,} ops | Seconds |\n|---|---|")
        for line in ("lt", "lp", "lp -s op_time -r", "lp -n gradients", "lp --by line", "ps -c"):
            started = time.process_time()
            view = shell.run(line)
            if "--by" in line or "ps" in line:
                plain.show(view, io.StringIO())
            note = ", with the reading of the step" * (line == "lt")
            print(f"| `{line}`{note} | {time.process_time() - started:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["gpt", "resnet", "mlp"])
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    torch.set_num_threads(1)
    print("| Workload | Engine | torch.profiler | Op time | Ratio | Step, as a multiple of plain |")
    print("|---|---|---|---|---|---|")
    for name in options.workloads:
        compare(name, options.device, options.rounds)
    if options.device == "cpu":
        time_commands()


if __name__ == "__main__":
    main()
