"""Makes the recordings of the present format, in `format<N>` beside this file.

One that is there is never made again: later versions are tested against it as it is.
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
from unittest import mock

import numpy as np

import tdbg
from tdbg.listening.archive import Archive, Budgets
from tdbg.listening.programs import Program
from tdbg.model.dumps import IDENTITY, Key, RunFacts
from tdbg.model.location import SourceFile
from tdbg.recording import folder, founding, segment, sources
from tdbg.tfdbg import tensors, wire
from tdbg.tfdbg.graphs import GraphDef, NodeDef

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

# Rank 1 does not use what it sends, so it has no harm of its own.
RELAY = """\
import os

import torch
import torch.distributed as dist

rank = int(os.environ["RANK"])
dist.init_process_group("gloo", store=dist.FileStore("meeting2", 2), rank=rank, world_size=2)
model = torch.nn.Linear(2, 1, bias=False)
optimizer = torch.optim.SGD(model.parameters(), lr=0.125)
for step in range(3):
    scale = torch.tensor(-1.0 if step == 1 else 1.0).log() if rank else torch.zeros(())
    dist.broadcast(scale, 1)
    loss = model(torch.ones(2)).sum() * (1 if rank else scale + 1)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
dist.destroy_process_group()
"""

# Each stage, kind of node, fact and way to store values that the others lack.
VARIED = """\
import numpy as np
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.tensor([1.0, 2.0]))
        self.register_buffer("seen", torch.zeros(2))

    def forward(self, x):
        self.seen[0].add_(1)
        noise = torch.rand(2) * 0
        return checkpoint(torch.square, x * self.gain, use_reentrant=True) + self.seen + noise


model = Net()
optimizer = torch.optim.SGD(model.parameters(), lr=0.125, momentum=0.5)
wide = torch.arange(10_000, dtype=torch.float32)
narrow = torch.tensor([0.5, 3.0], dtype=torch.bfloat16)
repeated = torch.tensor([[7], [8]]).expand(2, 3)
unused = torch.zeros(2)
data = torch.utils.data.DataLoader([torch.ones(2) * n for n in (1, 1, 1, 100)])
for step, x in enumerate(data):
    outside = torch.empty(2)
    np.log(np.array([1, -1], "f4"), out=outside.numpy())
    if step == 1:
        unused.copy_(outside)
    mask = torch.full((2,), -torch.inf)
    wide.sum(), narrow.sum(), repeated.sum(), unused.sum()
    loss = model(x).sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    with torch.no_grad():
        model(x)
"""

# One step of many blocks, of which the middle ones are thinned away.
LONG = """\
import torch

weight = torch.ones(2, requires_grad=True)
optimizer = torch.optim.SGD([weight], lr=0.125)
x = weight
for turn in range(1000):
    x = x.neg()
x.sum().backward()
optimizer.step()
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
    with (
        contextlib.suppress(RuntimeError, tdbg.Stopped),
        tdbg.record(name, **{"keep_going": True} | options),
    ):
        runpy.run_path(os.path.abspath(command[0]), run_name="__main__")


def listen(name):
    """What `tdbg listen` makes of two runs of a graph."""
    archive = Archive(founding.create(name, ["tdbg", "listen"]), Budgets(10**6, 10**7))
    nodes = [NodeDef("x", "Placeholder"), NodeDef("loss", "Log", ["x"])]
    program = Program({"/cpu:0": wire.encode(GraphDef(nodes))})
    archive.add_sources("host", [SourceFile("host", f"{PROJECT}/graph.py", 1.5, 9, ["loss = 1"])])
    for number, (x, loss) in enumerate([(1, 0), (-1, np.nan)]):
        facts = RunFacts(7, number, number, ["x:0"], ["loss:0"])
        dumps = [
            (
                Key("/cpu:0", node, 0, IDENTITY, 10 * number + at),
                tensors.encode(np.full(2, value, "f4")),
            )
            for at, (node, value) in enumerate({"x": x, "loss": loss}.items(), 1)
        ]
        slot = archive.begin("host", facts)
        archive.add(slot, facts, program, dumps, is_complete=True)
        archive.end(slot, is_whole=True)
    archive.close()


def record_all():
    for name, text in {"train": TRAIN, "rank": RANK, "relay": RELAY, "varied": VARIED}.items():
        Path(f"{name}.py").write_text(text)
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
    watches = ["gradient_too_large max_gt=1000 stop", "weight_not_changed", "max > 0 scope=nowhere"]
    record("stopped", "varied.py", watch=watches, keep_going=False)
    listen("heard")
    Path("long.py").write_text(LONG)
    with (
        mock.patch("tdbg.capture.recorder._FEWEST_NODES", 200),
        mock.patch("tdbg.model.graph._FEWEST_NODES", 600),
        mock.patch("tdbg.sinks.flight._GROUP_BYTES", 10_000),
    ):
        record("long", "long.py", max_memory="1MB")


def main():
    if "RANK" in os.environ:
        disguise()
        record("job", "rank.py")
        return record("relayed", "relay.py")
    out = HERE / f"format{folder.FORMAT}"
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        record_all()
        for name in ("harmed", "failed", "stopped", "heard", "job", "relayed", "long"):
            if (out / name).exists():
                continue
            shutil.copytree(name, out / name, ignore=shutil.ignore_patterns(".*"))
            manifest = folder.manifest(name) | {"cwd": PROJECT}
            manifest["command"][0] = os.path.basename(manifest["command"][0])
            (out / name / folder.MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")


if __name__ == "__main__":
    main()
