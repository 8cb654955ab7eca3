"""Batch norm writes its buffers between two backward passes whose gradients overflow."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
scaler = torch.amp.GradScaler("cpu", init_scale=1e38)

for _ in range(4):
    optimizer.zero_grad()
    for _ in range(3):
        scaler.scale(model(torch.randn(8, 4)).pow(4).sum()).backward()
    scaler.step(optimizer)
    scaler.update()
# steps: 4
