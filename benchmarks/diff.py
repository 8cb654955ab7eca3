"""How long `tdbg diff` takes on two steps of 100,000 ops, and what `--hash` adds to a step.

A diff's time is that of the whole command, from a cold start, and the median of several rounds.
"""

from __future__ import annotations

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LONG_STEP = """
import sys
import torch
edit = sys.argv[1]
w = torch.nn.Parameter(torch.linspace(0.1, 1, 4))
optimizer = torch.optim.SGD([w], lr=0.1)
x = w
for turn in range(25_000):
    x = (x * (1.2 if edit == "argument" and turn == 24_990 else 1.1)).tanh()
    if edit == "added" and turn % 1000 == 999:
        x = x + 0.01
x.sum().backward()
optimizer.step()
"""
EDITS = {"same": "the same", "argument": "one argument", "added": "25 added ops"}


def tdbg(folder: Path, *arguments: str) -> int:
    command = [sys.executable, "-m", "tdbg", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True).returncode


def time_diff(folder: Path, edit: str, rounds: int) -> tuple[float, float]:
    """By the clock, and on the processor."""
    times = []
    for _ in range(rounds):
        started, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
        assert tdbg(folder, "diff", "base", edit) == (edit != "same")
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        times.append((time.perf_counter() - started, sum(after[:2]) - sum(before[:2])))
    clock, processor = map(statistics.median, zip(*times, strict=True))
    return clock, processor


def long_steps(folder: Path, rounds: int) -> None:
    (folder / "long.py").write_text(LONG_STEP)
    for name in ("base", *EDITS):
        assert not tdbg(folder, "run", "--out", name, "--max-memory", "4GB", "long.py", name)
    for edit, what in EDITS.items():
        clock, processor = time_diff(folder, edit, rounds)
        print(f"diff, {what:<14}{clock:6.2f} s  ({processor:.2f} s of CPU; the aim is 2 s)")


def hashing(folder: Path, rounds: int) -> None:
    import torch
    import workloads

    import tdbg as api

    def step_time(name: str) -> float:
        workload = workloads.WORKLOADS[name]()
        optimizer = torch.optim.AdamW(workload[0].parameters(), lr=1e-4)
        workloads.train(workload, optimizer, workloads.WARM_UP_STEPS)
        started = time.process_time()
        workloads.train(workload, optimizer, rounds)
        return time.process_time() - started

    torch.set_num_threads(1)
    for name in ("mlp", "gpt", "resnet"):
        plain, ratios = step_time(name), []
        for is_hashed in (False, True):
            with api.record(folder / f"{name}-{is_hashed}", hash=is_hashed, silence="all"):
                ratios.append(step_time(name) / plain)
        print(f"{name:<8}{ratios[0]:.2f} times the plain step, and {ratios[1]:.2f} with --hash")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=("diff", "hash"))
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TDBG_DIR"] = folder
        if given.only != "hash":
            long_steps(Path(folder), given.rounds)
        if given.only != "diff":
            hashing(Path(folder), given.rounds)


if __name__ == "__main__":
    main()
