"""The first layer has no weights until its first call."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.LazyLinear(4), nn.LazyBatchNorm1d())
optimizer = torch.optim.Adam(model.parameters())

for x in torch.randn(3, 8, 5):
    model(x).square().mean().backward()
    optimizer.step()
# steps: 3
