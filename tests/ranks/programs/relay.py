"""relay.py HOP...: the last rank bears NaN in step 2. Each hop takes it one rank down.

Only rank 0 uses what it gets, so no other sees harm.
"""

import sys

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional

rank, hops = dist.get_rank(), sys.argv[1:]
pairs = [dist.new_group([n, n + 1]) for n in range(len(hops))]


def pass_down(value, how, to):
    group, got = pairs[to], torch.empty(2, 4)
    if how == "send":
        dist.recv(value, to + 1) if rank == to else dist.send(value, to)
    elif how == "any":
        dist.recv(value) if rank == to else dist.send(value, to)
    elif how == "broadcast":
        dist.broadcast(value, to + 1, group)
    elif how == "all_reduce":
        work = dist.all_reduce(value, group=group, async_op=True)
        value = value.view(2, 2)  # while it is on its way
        work.wait()
    elif how == "reduce":
        dist.reduce(value, to, group=group)
    elif how == "all_gather":
        dist.all_gather(list(got), value, group)
        value = got.sum(0)
    elif how == "gather":
        dist.gather(value, list(got) if rank == to else None, to, group)
        value = got.sum(0) if rank == to else value
    elif how == "scatter":
        dist.scatter(got[0], None if rank == to else [value, value], to + 1, group)
        value = got[0]
    elif how == "reduce_scatter":
        dist.reduce_scatter_tensor(got[0], value.repeat(2), group=group)
        value = got[0]
    elif how == "all_to_all":
        dist.all_to_all_single(got, value.repeat(2, 1), group=group)
        value = got.sum(0)
    elif how == "functional":
        value = functional.all_reduce(value, "sum", group)
    return value.flatten() / 2


torch.manual_seed(0)
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(40):
    value = (torch.rand(4) - int(step == 2 and rank == len(hops))).sqrt()  # origin
    for to, how in zip(reversed(range(len(hops))), hops, strict=True):
        if rank in (to, to + 1):
            value = pass_down(value, how, to)
    optimizer.zero_grad()
    model(value if rank == 0 else torch.rand(4)).square().sum().backward()
    optimizer.step()
print("finished")
