"""What recording costs a rank under DDP, beside what it costs the same workload alone.

The four ways take turns, as in overhead.py. A turn's cost is the CPU time of all the threads of a
process, so that waiting for another rank or for a core does not hide ours. It needs Linux.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WARM_UP_STEPS = 11
OPTIONS = {"native": ["--engine", "native"], "python": ["--engine", "python"], "light": ["--light"]}
# glibc gives freed memory back in each step, or not, by what else lies on the heap. The page faults
# that follow can move any of the four ways by a tenth.
STEADY_HEAP = {"MALLOC_TRIM_THRESHOLD_": str(2**32), "MALLOC_MMAP_THRESHOLD_": str(2**25)}


def work(name: str, store: str) -> None:
    """Each line of input is a number of steps, and it answers with their seconds."""
    import torch
    import torch.distributed as dist
    import turns
    import workloads

    torch.manual_seed(0)
    workload = workloads.WORKLOADS[name]()
    model: torch.nn.Module = turns.Whole(workload)
    if (size := int(os.environ["WORLD_SIZE"])) > 1:
        dist.init_process_group("gloo", store, rank=int(os.environ["RANK"]), world_size=size)
        model = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    for line in sys.stdin:
        started = time.process_time()
        for _ in range(int(line)):
            optimizer.zero_grad()
            model(torch.ones(())).backward()
            optimizer.step()
        print(time.process_time() - started, flush=True)
    print(workloads.digest(model))


class Job:
    def __init__(self, workload: str, size: int, way: str | None, folder: Path) -> None:
        name = folder / f"{way}-{size}"
        run = ["-m", "tdbg", "run", "--out", name, "--silence", "same_batch_on_ranks"]
        command = [sys.executable, *([*run, *OPTIONS[way]] if way else []), __file__, workload]
        settings = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo", "WORLD_SIZE": str(size)}
        self._log = Path(f"{name}.log").open("w+")  # noqa: SIM115
        self.ranks = [
            subprocess.Popen(
                [*command, "--store", f"file://{name}.store"],
                env=os.environ | settings | {"RANK": str(rank)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._log,
                text=True,
            )
            for rank in range(size)
        ]
        self.times: list[float] = []

    def train(self, steps: int) -> float:
        """CPU seconds for each step of a rank."""
        for rank in self.ranks:
            rank.send_signal(signal.SIGCONT)
            print(steps, file=rank.stdin, flush=True)
        answers = [rank.stdout.readline() for rank in self.ranks if rank.stdout]
        if not all(answers):
            self._log.seek(0)
            sys.exit(f"a rank failed:\n{self._log.read()}")
        for rank in self.ranks:
            rank.send_signal(signal.SIGSTOP)
        return statistics.mean(map(float, answers)) / steps

    def finish(self) -> list[str]:
        for rank in self.ranks:
            assert rank.stdin
            rank.send_signal(signal.SIGCONT)
            rank.stdin.close()
        weights = [rank.stdout.read() for rank in self.ranks if rank.stdout]
        self._log.seek(0)
        if any(rank.wait() for rank in self.ranks) or "recording stopped" in self._log.read():
            sys.exit(f"a rank failed, or was not recorded to its end: {self._log.name}")
        return weights


def compare(workload: str, way: str, options: argparse.Namespace, folder: Path) -> None:
    with contextlib.ExitStack() as stack:
        jobs = [Job(workload, n, w, folder) for n in (1, options.ranks) for w in (None, way)]
        for rank in (rank for job in jobs for rank in job.ranks):
            stack.callback(rank.kill)
        rough = [job.train(WARM_UP_STEPS) for job in jobs]
        for _ in range(options.rounds):
            for job in jobs:
                job.times.append(job.train(max(round(0.5 / rough[0]), 2)))
        weights = [job.finish() for job in jobs]
    alone, together = (
        [recorded / plain for plain, recorded in zip(a.times, b.times, strict=True)]
        for a, b in (jobs[:2], jobs[2:])
    )
    shares = [b / a for a, b in zip(alone, together, strict=True)]
    low, middle, high = statistics.quantiles(shares, n=4, method="inclusive")
    cells = [
        workload,
        way,
        f"{statistics.median(alone):.2f}",
        f"{statistics.median(together):.2f}",
        f"{middle:.2f} ({low:.2f} to {high:.2f})",
        "yes" if weights[0] == weights[1] and weights[2] == weights[3] else "NO",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=["mlp", "gpt", "resnet"])
    parser.add_argument("--ways", nargs="+", default=["native"], choices=OPTIONS)
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=12)
    parser.add_argument("--steady-heap", action="store_true", help="have glibc keep freed memory")
    parser.add_argument("--store", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.store:
        return work(options.workloads[0], options.store)
    if options.rounds < 2 or options.ranks < 2:
        parser.error("it takes 2 rounds and 2 ranks, or more")
    if options.steady_heap:
        os.environ.update(STEADY_HEAP)
    print(f"| Workload | Way | Alone | A rank of {options.ranks} | Rank / alone | Same weights |")
    print("|---|---|---|---|---|---|")
    for workload in options.workloads:
        for way in options.ways:
            with tempfile.TemporaryDirectory() as folder:
                compare(workload, way, options, Path(folder))


if __name__ == "__main__":
    main()
