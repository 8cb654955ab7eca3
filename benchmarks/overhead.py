"""What recording costs, as a multiple of the plain step, beside `detect_anomaly`.

Each run is a process of its own with one thread. On Linux it is bound to one core, so that the
thread which writes the recording is paid for too. Runs take turns, and the median is shown.
"""

from __future__ import annotations

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

STEPS = {"mlp": 500, "gpt": 20, "resnet": 20}
WITH_ANOMALY = (
    "import runpy, sys, torch; torch.autograd.set_detect_anomaly(True); "
    "del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
)
WAYS = {
    "plain": [],
    "detect_anomaly": ["-c", WITH_ANOMALY],
    "tdbg": ["-m", "tdbg", "run", "--out", "recording"],
}


class Run(NamedTuple):
    step_ms: float
    weights: str
    peak_mb: float
    disk_mb: float


def run(script: Path, workload: str, way: str) -> Run:
    command = [sys.executable, *WAYS[way], str(script), workload, str(STEPS[workload])]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(process.pid, 0)
        output.seek(0)
        text = output.read()
        found = re.search(r"step_ms=(\S+) weights=(\S+)", text)
        if status or not found or (way == "tdbg" and "no harmful NaN or Inf in" not in text):
            sys.exit(f"{workload} under {way} failed:\n{text}")
        disk = sum(path.stat().st_size for path in Path(folder).rglob("*"))
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Run(float(found[1]), found[2], peak / 1e6, disk / 1e6)


def ratio(runs: list[Run], plain: list[Run], field: str) -> str:
    ratios = [getattr(a, field) / getattr(b, field) for a, b in zip(runs, plain, strict=True)]
    return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=list(STEPS), help=", ".join(STEPS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--script",
        type=Path,
        default=Path(__file__).with_name("workloads.py"),
        help="another script with the arguments and the output of workloads.py",
    )
    options = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    print("| Workload | Plain step | `detect_anomaly` | tdbg | Peak memory | Disk | Same weights |")
    print("|---|---|---|---|---|---|---|")
    for workload in options.workloads:
        runs: dict[str, list[Run]] = {way: [] for way in WAYS}
        for _ in range(options.rounds):
            for way in WAYS:
                runs[way].append(run(options.script.resolve(), workload, way))
        plain, anomaly, recorded = runs.values()
        cells = [
            workload,
            f"{statistics.median(r.step_ms for r in plain):.3g} ms",
            ratio(anomaly, plain, "step_ms"),
            ratio(recorded, plain, "step_ms"),
            ratio(recorded, plain, "peak_mb"),
            f"{max(r.disk_mb for r in recorded):.0f} MB",
            "yes" if len({r.weights for r in plain + recorded}) == 1 else "NO",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
