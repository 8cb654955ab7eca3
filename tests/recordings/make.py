"""Makes the recordings of the present format, in `format<N>` beside this file.

Those of a released format are never made again: later versions are tested against them as they are.
They hold no path or host name of the machine that made them, and no library's source.
"""

import contextlib
import importlib.util
import json
import os
import runpy
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

import tdbg
from tdbg.recording import folder, segment, sources

HERE = Path(__file__).resolve().parent
PROJECT = "/home/user/project"

TRAIN = """\
import sys

import torch
from torch import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Linear(2, 2, bias=False)
        self.head = nn.Linear(2, 1, bias=False)

    def forward(self, x, shift):
        h = self.body(x).detach()
        return self.head((h + shift).sqrt())


model = Net()
nn.init.eye_(model.body.weight)
nn.init.constant_(model.head.weight, 0.5)
optimizer = torch.optim.SGD(model.parameters(), lr=0.125)
for step in range(4):
    x = torch.tensor([[1.0, 4.0], [9.0, 16.0]])
    if step == 3 and "narrow" in sys.argv:
        x = x[:, :1]
    loss = model(x, -2.0 if step == 3 else 0.0).sum() * (2 if "narrow" in sys.argv else 1)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""

RANK = """\
import os

import torch
import torch.distributed as dist

rank = int(os.environ["RANK"])
dist.init_process_group("gloo", store=dist.FileStore("meeting", 2), rank=rank, world_size=2)
model = torch.nn.Linear(2, 1, bias=False)
torch.nn.init.ones_(model.weight)
optimizer = torch.optim.SGD(model.parameters(), lr=0.125)
for step in range(3):
    x = torch.full((2, 2), rank + 1.0)
    scale = torch.tensor(-1.0 if (rank, step) == (1, 2) else 1.0).sqrt()
    dist.all_reduce(scale)
    loss = model(x).sum() * scale
    optimizer.zero_grad()
    loss.backward()
    dist.all_reduce(model.weight.grad)
    optimizer.step()
dist.destroy_process_group()
"""


def disguise():
    """All of a part's JSON passes through one encoder."""
    places = {
        os.getcwd(): PROJECT,
        str(Path(importlib.util.find_spec("torch").origin).parents[1]): "/opt/python/site-packages",
        sysconfig.get_path("stdlib"): "/opt/python",
        str(HERE): PROJECT,
    }
    encode, snapshot = segment._JSON.encode, sources.snapshot

    def encode_neutrally(value):
        text = encode(value)
        for real, neutral in places.items():
            text = text.replace(real, neutral)
        return text

    def own_text_only(path):
        file = snapshot(path)
        return file if path.startswith(os.getcwd()) else file._replace(lines=[])

    segment._JSON.encode, sources.snapshot = encode_neutrally, own_text_only
    socket.gethostname = lambda: "host"


def record(name, *command, **options):
    sys.argv = list(command)
    with contextlib.suppress(RuntimeError), tdbg.record(name, keep_going=True, **options):
        runpy.run_path(os.path.abspath(command[0]), run_name="__main__")


def record_all():
    Path("train.py").write_text(TRAIN)
    Path("rank.py").write_text(RANK)
    loopback = {"GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
    ranks = [
        subprocess.Popen(
            [sys.executable, HERE / "make.py"],
            env=os.environ | loopback | {"RANK": str(rank), "WORLD_SIZE": "2"},
        )
        for rank in range(2)
    ]
    assert [rank.wait() for rank in ranks] == [0, 0]
    disguise()
    watch = "tensor_too_large max_gt=10 scope=body"
    record("harmed", "train.py", hash=True, watch=watch, dump="sqrt_1")
    record("failed", "train.py", "narrow", hash=True)


def main():
    if "RANK" in os.environ:
        disguise()
        return record("job", "rank.py")
    out = HERE / f"format{folder.FORMAT}"
    if out.exists():
        sys.exit(f"{out} exists, and is not made again.")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        record_all()
        for name in ("harmed", "failed", "job"):
            shutil.copytree(name, out / name, ignore=shutil.ignore_patterns(".*"))
            manifest = folder.manifest(name) | {"cwd": PROJECT}
            manifest["command"][0] = os.path.basename(manifest["command"][0])
            (out / name / "recording.json").write_text(json.dumps(manifest, indent=2) + "\n")


if __name__ == "__main__":
    main()
