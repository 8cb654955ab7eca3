"""Replay and the stepper, on the training loops of workloads.py.

Times are CPU times on one thread. Replay's is given as a multiple of the plain step's, with the
two taking turns in one process. Memory is the growth of a fresh process's peak, on Linux.
"""

from __future__ import annotations

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path

import torch
import workloads

from tdbg.analysis.job import Job
from tdbg.analysis.replaying.replay import Replayer
from tdbg.model.dtypes import Array
from tdbg.model.graph import Node, Step, Tensor
from tdbg.recording.part import Part
from tdbg.ui.layout import Document
from tdbg.ui.shell import Shell
from tdbg.ui.text import Page

NAMES = ("mlp", "gpt", "resnet")
SCREEN, ROWS = Page(120), 50


class Loaded:
    """A step's stored values, read from disk beforehand, as a plain step has its weights."""

    def __init__(self, part: Part, step: Step) -> None:
        tensors = [tensor for block in step.blocks for tensor in block.tensors]
        self._arrays = {tensor: part.stored(tensor) for tensor in tensors if part.has(tensor)}
        self._states = {node: part.random_state(node) for node in step.nodes()}

    def has(self, tensor: Tensor) -> bool:
        return tensor in self._arrays

    def stored(self, tensor: Tensor) -> Array | None:
        return self._arrays[tensor]

    def random_state(self, node: Node) -> Array | None:
        return self._states[node]


def record(folder: Path, name: str, memory: str = "1GB") -> Path:
    path = folder / f"{name}-{memory}"
    if not path.exists():
        options = ["--out", str(path), "--max-memory", memory]
        command = [sys.executable, "-m", "tdbg", "run", *options, workloads.__file__, name, "1"]
        one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
        subprocess.run(command, check=True, capture_output=True, env=one_thread)
    return path


def seconds(action: Callable[[], object]) -> float:
    started = time.process_time()
    action()
    return time.process_time() - started


def measure_replay(path: Path, name: str, rounds: int) -> None:
    part = Job(path).part
    assert part is not None
    step = part.step(part.step_count - 1)
    summarised = [t for block in step.blocks for t in block.tensors if t.summary is not None]
    workload = getattr(workloads, name)()
    optimizer = torch.optim.AdamW(workload[0].parameters(), lr=1e-4)
    workloads.train(workload, optimizer, workloads.WARM_UP_STEPS)
    loaded = Loaded(part, step)
    actions: list[Callable[[], object]] = [
        lambda: workloads.train(workload, optimizer, 1),
        lambda: Replayer(loaded, part.status).sweep(summarised),
        lambda: Replayer(part, part.status).sweep(summarised),
    ]
    times = [[seconds(action) for action in actions] for _ in range(rounds)]
    plain, replay, from_disk = map(statistics.median, zip(*times, strict=True))
    replayer = Replayer(part, part.status)
    replayer.sweep(summarised)
    matched = sum(not replayer.failure(t) and t not in replayer.rounded for t in summarised)
    print(
        f"{name}: {matched:,} of {len(summarised):,} summaries match. Plain step "
        f"{1000 * plain:.1f} ms; replay {replay / plain:.2f} times that (aim: 3), and "
        f"{from_disk / plain:.2f} with reading the leaves from disk."
    )


def answer(shell: Shell, line: str) -> float:
    """The time to run a command and to lay out its first screen."""
    return seconds(lambda: list(islice(Document(shell.run(line).parts, SCREEN), ROWS)))


def peak_bytes() -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])


def measure_walk(path: Path) -> None:
    """Steps to the end one node at a time, and back to the start."""
    shell = Shell(path)
    count = shell.run("invoke_stepper").data["count"]
    torch.ones(256, 256).matmul(torch.ones(256, 256))  # PyTorch's own buffers are not ours.
    before, budget = peak_bytes(), shell.cursor.part.status.max_memory
    print(f"gpt with --max-memory {budget / 1e6:.0f}MB, {count:,} nodes:")
    for line in ("step", "back"):
        times = sorted(1000 * answer(shell, line) for _ in range(count))
        slow = sum(each > 100 for each in times)
        print(
            f"  {line}: median {statistics.median(times):.1f} ms, slowest {times[-1]:.0f} ms, "
            f"{slow} above the aim of 100 ms, with the time of the ops that it ran."
        )
    print(f"  peak memory: {(peak_bytes() - before) / 1e6:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=[*NAMES, "stepper"], action="append")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--folder", type=Path, help="keep the recordings here, and reuse them")
    parser.add_argument("--walk", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    torch.set_num_threads(1)
    if options.walk:
        measure_walk(options.walk)
        return
    with tempfile.TemporaryDirectory() as temporary:
        folder, chosen = options.folder or Path(temporary), options.only or [*NAMES, "stepper"]
        for name in filter(chosen.__contains__, NAMES):
            measure_replay(record(folder, name), name, options.rounds)
        for memory in ("1GB", "300MB") if "stepper" in chosen else ():
            walk = ["--walk", str(record(folder, "gpt", memory))]
            sys.stdout.flush()
            subprocess.run([sys.executable, __file__, *walk], check=True)


if __name__ == "__main__":
    main()
