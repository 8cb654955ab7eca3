"""Memory and disk over a long run. It needs Linux.

A tiny model trains under `tdbg run`, and notes its peak memory after a tenth of the steps and after
all of them. Meanwhile it is stopped many times a second, and the recording is measured.
"""

from __future__ import annotations

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

PRELUDE = """\
import json, re, torch
from torch import nn

def peak():
    with open("/proc/self/status") as status:
        return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", status.read())[1])

torch.manual_seed(0)
"""

# Its batches are slices, so that each step brings layouts that no earlier one had.
_TRAINING = """\
class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate = nn.Linear(16, 4)
        self.experts = nn.ModuleList(nn.Linear(16, 16) for _ in range(4))

    def forward(self, x):
        scores = self.gate(x).softmax(-1)
        chosen, out = scores.argmax(-1), torch.zeros_like(x)
        for number in chosen.unique().tolist()[: 1 + step % 2]:
            rows = (chosen == number).nonzero()[:, 0]
            out = out.index_add(0, rows, self.experts[number](x[rows]) * scores[rows, number, None])
        return out

is_varied = {workload!r} == "varied"
data = torch.randn({steps} + 200, 16)
model = Experts() if is_varied else nn.Sequential(nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 16))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
peaks = []
for step in range({steps}):
    length = 8 + step * 7919 % 120 if is_varied else 32
    x = data[step : step + length]
    optimizer.zero_grad()
    nn.functional.mse_loss(model(x), x).backward()
    optimizer.step()
    if step + 1 in ({steps} // 10, {steps}):
        peaks.append(peak())
print(json.dumps(peaks))
"""


class Outcome(NamedTuple):
    status: int
    printed: str
    peak_memory: int
    peak_disk: int
    samples: int
    cpu_seconds: float


def watch(command: list[str], folder: Path, every: float = 0.05) -> Outcome:
    """Run a command in `folder`, and measure what it records into `rec` there."""
    with (folder / "out").open("w+") as out, (folder / "err").open("w") as err:
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=out, stderr=err)
        sizes = [0]
        while True:
            time.sleep(every)
            os.kill(process.pid, signal.SIGSTOP)  # So that the sum is that of one moment.
            _, status, usage = os.wait4(process.pid, os.WUNTRACED)
            sizes.append(sum(p.stat().st_size for p in (folder / "rec").rglob("*") if p.is_file()))
            if not os.WIFSTOPPED(status):
                break
            os.kill(process.pid, signal.SIGCONT)
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        seconds = usage.ru_utime + usage.ru_stime
        memory = 1024 * usage.ru_maxrss
        return Outcome(process.returncode, out.read(), memory, max(sizes), len(sizes), seconds)


def recorded(*options: str) -> list[str]:
    return [sys.executable, "-m", "tdbg", "run", "--out", "rec", *options, "train.py"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=30_000)
    parser.add_argument("--workloads", nargs="+", default=["fixed", "varied"])
    parser.add_argument("--ways", nargs="+", default=["default", "light"])
    parser.add_argument("--megabytes", nargs="+", type=int, default=[2000, 2], help="of --max-disk")
    given = parser.parse_args()
    print(f"| Workload | Way | `--max-disk` | Most on disk | {given.steps // 10:,} steps ", end="")
    print(f"| {given.steps:,} steps | Ratio | With the exit |\n{'|---' * 8}|")
    has_failed = False
    cases = [(w, way, m) for w in given.workloads for way in given.ways for m in given.megabytes]
    for workload, way, megabytes in cases:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            script = PRELUDE + _TRAINING.format(workload=workload, steps=given.steps)
            (folder / "train.py").write_text(script)
            options = ["--max-disk", f"{megabytes}MB", *["--light"] * (way == "light")]
            outcome = watch(recorded(*options), folder)
            said = (folder / "err").read_text()
            if outcome.status or "recording stopped" in said:
                sys.exit(said)
        early, late = json.loads(outcome.printed)
        has_failed |= late > 1.15 * early or outcome.peak_disk > megabytes * 10**6
        print(
            f"| {workload} | {way} | {megabytes:,} MB | {outcome.peak_disk / 1e6:.2f} MB in "
            f"{outcome.samples:,} samples | {early / 1e6:.0f} MB | {late / 1e6:.0f} MB "
            f"| {late / early:.2f} | {outcome.peak_memory / 1e6:.0f} MB |",
            flush=True,
        )
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
