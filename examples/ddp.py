"""A DDP job in which one batch of rank 1 has a negative price. Start it with torchrun."""

import torch
import torch.distributed as dist
from torch import nn

dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(rank)

model = nn.parallel.DistributedDataParallel(nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(8):
    features = torch.randn(64, 4)
    prices = features.sum(dim=1, keepdim=True).exp()
    if (rank, step) == (1, 5):
        prices[3] = -1
    loss = nn.functional.mse_loss(model(features), prices.log())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
dist.destroy_process_group()
