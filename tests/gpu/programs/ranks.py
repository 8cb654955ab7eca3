"""ranks.py BACKEND RANKS WAY STORE [fault]: a job whose ranks share one GPU."""

import sys

import torch
import torch.distributed as dist


def train(rank, backend, size, way, store, fault=""):
    torch.cuda.set_device(0)
    dist.init_process_group(backend, f"file://{store}", rank=rank, world_size=int(size))
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.Linear(64, 64)).cuda()
    if way == "fsdp":
        from torch.distributed.fsdp import fully_shard

        for module in (*model, model):
            fully_shard(module)
    else:
        model = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.AdamW(model.parameters())
    torch.manual_seed(rank)
    for step in range(5):
        x, gate = torch.randn(32, 64, device="cuda"), torch.ones(32, 64, device="cuda")
        gate[3, 7] = not (fault and step == 3 and rank == int(size) - 1)
        loss = (model(x).square() * gate).sqrt().mean()  # origin
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    if rank == 0:
        print(loss.item().hex())
    dist.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.spawn(train, tuple(sys.argv[1:]), int(sys.argv[2]))
