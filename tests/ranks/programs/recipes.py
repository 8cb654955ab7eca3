"""recipes.py NAME: a healthy job, in one of the other ways that PyTorch offers."""

import copy
import sys
import zlib

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed import fsdp, optim, pipelining
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, post_localSGD_hook
from torch.distributed.algorithms.model_averaging.averagers import PeriodicModelAverager
from torch.nn.parallel import DistributedDataParallel

name, rank = sys.argv[1], dist.get_rank()
torch.manual_seed(0)
layer = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True, norm_first=True)
model = nn.Sequential(nn.Embedding(9, 16), layer, copy.deepcopy(layer), nn.Linear(16, 1))
torch.manual_seed(rank)


def loss_of(scores, tokens):
    return (scores.float().squeeze(-1) - tokens / 9).square().mean()


def passes(tokens):
    loss_of(model(tokens), tokens).backward()


if name == "fsdp":
    model[2] = checkpoint_wrapper(model[2])
    for module in (*model[1:3], model):
        fsdp.fully_shard(module, mp_policy=fsdp.MixedPrecisionPolicy(torch.bfloat16, torch.float32))
elif name == "pipeline":
    model = nn.Sequential(*model[2 * rank : 2 * rank + 2])
    stage = pipelining.PipelineStage(model, rank, 2, torch.device("cpu"))
    schedule = pipelining.ScheduleGPipe(stage, 2, loss_fn=loss_of)

    def passes(tokens):
        dist.broadcast(tokens, 0)
        schedule.step(target=tokens) if rank else schedule.step(tokens)
else:
    model = DistributedDataParallel(model)

if name == "zero":
    model.register_comm_hook(None, default_hooks.fp16_compress_hook)
    optimizer = optim.ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam, lr=0.003)
else:
    optimizer = torch.optim.Adam(model.parameters(), lr=0.003)
if name == "local-sgd":
    state = post_localSGD_hook.PostLocalSGDState(None, dist.new_subgroups(1)[0], 2)
    model.register_comm_hook(state, post_localSGD_hook.post_localSGD_hook)
    optimizer = optim.PostLocalSGDOptimizer(optimizer, PeriodicModelAverager(5, 2))

with model.join() if name == "join" else torch.enable_grad():
    for _ in range(20 - 3 * rank * (name == "join")):
        optimizer.zero_grad()
        passes(torch.randint(9, (8, 6)))
        optimizer.step()
shards = (getattr(weight, "_local_tensor", weight) for weight in model.parameters())
print(zlib.crc32(b"".join(shard.detach().numpy().tobytes() for shard in shards)))
dist.barrier()
