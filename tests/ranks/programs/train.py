"""train.py WAY [FLAW...]: six steps, of which the last rank may spoil step 3.

It prints the checksum of its own weights.
"""

import contextlib
import os
import sys
import zlib

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(8, 32), nn.Linear(32, 8)
        self.norm, self.head = nn.BatchNorm1d(8), nn.Linear(8, 1)

    def forward(self, x, shift, gate):
        h = self.down(self.up(x).tanh())
        h = h + (shift + 1).log()  # forward
        h = h + (h.square() * gate).sqrt()  # backward
        return self.head(self.norm(h))


def parallelise(model, way, size):
    """Also gives how many ranks work on one batch."""
    if way.startswith("ddp"):
        model.spare = nn.Linear(2, 2) if way == "ddp-unused" else None
        options = {"gradient_as_bucket_view": way == "ddp-view", "bucket_cap_mb": 0.0005}
        return DistributedDataParallel(
            model, find_unused_parameters=way == "ddp-unused", **options
        ), 1
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.tensor import parallel

    shape = (size // 2, 2) if way in ("hsdp", "fsdp-tp") else (size,)
    mesh = dist.init_device_mesh("cpu", shape, mesh_dim_names=("outer", "inner")[-len(shape) :])
    if way.endswith("tp"):
        plan = {"up": parallel.ColwiseParallel(), "down": parallel.RowwiseParallel()}
        parallel.parallelize_module(model, mesh["inner"], plan)
    if way != "tp":
        for module in (model.up, model.down, model):
            fully_shard(module, mesh=mesh["outer"] if way == "fsdp-tp" else mesh)
    return model, shape[-1] if way.endswith("tp") else 1


def train(way, *flaws):
    rank, size = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(0)
    net = Net()
    model, together = parallelise(net, way, size)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    scaler = torch.amp.GradScaler("cpu", 2.0**127, 2, 2.0**-100, enabled="scaler" in flaws)
    data = torch.Generator().manual_seed(0 if "same-data" in flaws else rank // together)
    is_last = rank == size - 1
    for step in range(6):
        x, shift, gate = torch.randn(64, 8, generator=data), torch.zeros(64, 8), torch.ones(64, 8)
        if is_last and step == 3:
            shift[5, 2] = -2 * ("forward" in flaws)
            gate[5, 2] = "backward" not in flaws
            if "rate" in flaws:
                optimizer.param_groups[0]["lr"] = 0.02
            if "write" in flaws:
                net.head.weight.data.mul_(0.9)  # write
        optimizer.zero_grad()
        for is_synced in [False, "no-sync" not in flaws][way != "ddp-view" :]:
            with contextlib.nullcontext() if is_synced else model.no_sync():
                loss = (model(x, shift, gate) - 9 * x[:, :1]).square().mean()  # call
                scaler.scale(loss).backward()  # pass
        if "clip" in flaws or ("lone-clip" in flaws and is_last):
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)  # clip
        scaler.step(optimizer)  # update
        scaler.update()
        if step == 1:
            with torch.no_grad():
                model(x, shift, gate)
    shards = (getattr(weight, "_local_tensor", weight) for weight in model.parameters())
    print(zlib.crc32(b"".join(shard.detach().numpy().tobytes() for shard in shards)))


def spawned(rank, store, *words):
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=2)
    train(*words)


if __name__ == "__main__":
    if "STORE" in os.environ:
        torch.multiprocessing.start_processes(
            spawned, (os.environ["STORE"], *sys.argv[1:]), 2, start_method=os.environ["START"]
        )
    else:
        if not dist.is_initialized():
            dist.init_process_group("gloo")
        train(*sys.argv[1:])
        dist.barrier()
        dist.destroy_process_group()
