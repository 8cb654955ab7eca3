"""What it costs to read a job, from 16 to 1,024 ranks.

Three ranks of a DDP job are recorded: an ordinary one, one with a fault in its backward pass, and
one whose loss is far above the others. The job is made of their parts, each written anew under
another rank. All find harm in their gradients, so the report must follow it through the all-reduce.
"""

from __future__ import annotations

import argparse
import dataclasses
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path
from typing import Any

import numpy as np

from tdbg.model import exchange
from tdbg.recording import folder, founding, history, status, typed

PROGRAM = """
import torch, torch.distributed as dist
dist.init_process_group("gloo")
kind = ["ordinary", "faulty", "outlier"][dist.get_rank()]
torch.manual_seed(dist.get_rank())
layers = [layer for _ in range(8) for layer in (torch.nn.Linear(32, 32), torch.nn.Tanh())]
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers))
optimizer = torch.optim.AdamW(model.parameters())
for step in range(200):
    x = torch.randn(64, 32)
    loss = (model(x) - x).pow(2).mean() * (5 if kind == "outlier" else 1)
    if kind == "faulty" and step == 199:
        loss = loss + (loss * 0).sqrt()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
RANKS_PER_HOST = 8
AIM_SECONDS = 10


def record(place: Path) -> dict[str, Path]:
    (place / "train.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "tdbg", "run", "--out", "model", "--max-disk", "6MB", "--"]
    command += [sys.executable, "-m", "torch.distributed.run", "--standalone"]
    command += ["--local-addr", "127.0.0.1", "--nproc-per-node", "3", "train.py"]
    subprocess.run(command, cwd=place, capture_output=True)
    return dict(zip(("ordinary", "faulty", "outlier"), folder.parts(place / "model"), strict=True))


def widened(fields: Any, size: int) -> Any:
    """With the whole job in place of the group of three."""
    group = exchange.group_of("", range(3)), exchange.group_of("", range(size))
    return json.loads(json.dumps(fields).replace(*group))


def simulate(out: Path, size: int, models: dict[str, Path]) -> None:
    recording = founding.create(out, ["torchrun", "train.py"])
    kinds = {size * 2 // 3: "faulty", size // 5: "outlier"}
    for rank in range(size):
        copy_part(models[kinds.get(rank, "ordinary")], recording, rank, size)


def copy_part(model: Path, recording: Path, rank: int, size: int) -> None:
    known = status.read_status(model / folder.STATUS)
    host = f"node{rank // RANKS_PER_HOST}"
    part = folder.new_part(recording, f"rank{rank}-{host}")
    noise = np.random.default_rng(rank)
    for file in model.iterdir():
        if file.name.startswith("history"):
            names, entries = history.read(file)
            entries = entries.copy()
            entries["summary"]["mean"] *= noise.lognormal(0, 0.1, len(entries))
            history.write(part / file.name, history.History(names, entries))
            known.files[file.name] = (part / file.name).stat().st_size
        elif file.name == folder.VERDICT:
            verdict = widened(status.read_verdict(file), size)
            verdict["origin"]["rank"] = rank
            known.files[file.name] = status.write_verdict(part / file.name, verdict)
        elif file.name != folder.STATUS:
            shutil.copyfile(file, part / file.name)
    fields = widened(dataclasses.asdict(known)["exchange"], size)
    fields["batches"] = [
        [step, batch + rank, loss + rank] for step, batch, loss in fields["batches"]
    ]
    known.exchange = typed.decode(exchange.Exchange, json.loads(json.dumps(fields)))
    own = dataclasses.replace(known, rank=rank, world_size=size, host=host)
    status.write(part / folder.STATUS, own)


def cost(*arguments: object) -> tuple[float, float, str]:
    """Seconds and the most megabytes in memory, from a cold start, and what it printed."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "tdbg", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    assert process.stdout is not None
    with process.stdout:
        text = process.stdout.read()
    _, code, usage = os.wait4(process.pid, 0)
    process.returncode = code
    assert not code, arguments
    return time.perf_counter() - start, usage.ru_maxrss / 1000, text


def page_seconds(recording: Path) -> float:
    """From the start of the server until it has given the overview and the map of ranks."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "tdbg", "web", str(recording), "--no-browser", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            assert server.stdout is not None
            base, _, token = server.stdout.readline().decode().strip().partition("?")
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            for route in ("state", "overview", "ranks"):
                assert "error" not in json.load(opener.open(f"{base}api/{route}?{token}"))
            return time.perf_counter() - start
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[16, 64, 256, 1024])
    parser.add_argument("--keep", type=Path, help="make the recordings in this new folder")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        place = given.keep or Path(temporary)
        place.mkdir(exist_ok=True)
        models = record(place)
        print(f"Seconds from a cold start. The aim for a report of 1,024 ranks is {AIM_SECONDS}.\n")
        print(
            "| Ranks | MB on disk | `report` | its MB | `ranks` | its MB | `rank N`, `lt` | Page |"
        )
        print("|---|---|---|---|---|---|---|---|")
        for size in given.sizes:
            simulate(out := place / f"job{size}", size, models)
            report, report_memory, text = cost("report", out, "--json")
            said = json.loads(text)
            assert said["origin"]["rank"] == said["crossings"][0]["rank"] == size * 2 // 3
            ranks, ranks_memory, text = cost("open", out, "-c", "ranks")
            assert "times the median" in text
            switch = cost("open", out, "-c", "rank 1", "-c", "lt")[0]
            print(
                f"| {size:,} | {folder.size(out) / 1e6:,.0f} | {report:.2f} | {report_memory:.0f} "
                f"| {ranks:.2f} | {ranks_memory:.0f} | {switch:.2f} | {page_seconds(out):.2f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
