"""A regression whose loss subtracts a row from a column. Nothing turns NaN."""

import torch
from torch import nn

torch.manual_seed(0)
sides = torch.rand(1024, 3)
volume = sides.prod(dim=1)

model = nn.Sequential(nn.Linear(3, 16), nn.Tanh(), nn.Linear(16, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for rows in torch.arange(1024).split(64):
    estimate = model(sides[rows])
    residual = estimate - volume[rows]
    optimizer.zero_grad()
    residual.square().mean().backward()
    optimizer.step()
