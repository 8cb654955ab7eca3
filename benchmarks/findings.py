"""What the findings add to a recorded step, and whether their memory grows with the run."""

from __future__ import annotations

import argparse
import statistics
import tracemalloc

import torch
from shares import Stopwatch, added_time, training

from tdbg.frameworks.torch import probing
from tdbg.frameworks.torch.census import Census
from tdbg.frameworks.torch.modules import Modules
from tdbg.session.findings import Findings

# The first steps are looked at most often, so the short runs show the worst case.
RUNS = [("gpt", 20), ("gpt", 200), ("resnet", 20), ("mlp", 500)]
ENTRANCES = [
    (Findings, "_on_block"),
    (Census, "take"),
    (Modules, "_note_offered"),
    (probing, "show"),
]


def held_bytes(marks: list[int]) -> list[int]:
    """What the findings' own code has allocated and still holds, after so many steps of mlp."""
    found, done = [], 0
    tracemalloc.start()
    with training("mlp") as train:
        for mark in marks:
            train(mark - done)
            done = mark
            own = tracemalloc.take_snapshot().filter_traces(
                [tracemalloc.Filter(True, "*findings*")]
            )
            found.append(sum(trace.size for trace in own.traces))
    tracemalloc.stop()
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    torch.set_num_threads(1)
    stopwatch = Stopwatch()
    for owner, name in ENTRANCES:
        setattr(owner, name, stopwatch.around(getattr(owner, name)))
    print("| Workload | Steps | Recorded step | Added by findings |\n|---|---|---|---|")
    for name, steps in RUNS:
        rounds = [added_time(stopwatch, name, steps) for _ in range(options.rounds)]
        times, shares = zip(*rounds, strict=True)
        added = f"{statistics.median(shares):.2%} ({min(shares):.2%} to {max(shares):.2%})"
        print(
            f"| {name} | {steps} | {1000 * statistics.median(times):.3g} ms | {added} |", flush=True
        )
    marks = [300, 3000]
    for mark, size in zip(marks, held_bytes(marks), strict=True):
        print(f"After {mark:,} steps, the findings hold {size / 1000:.0f} kB.")


if __name__ == "__main__":
    main()
