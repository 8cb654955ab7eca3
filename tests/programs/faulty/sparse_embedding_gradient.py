"""A link from a node to itself has length 0, and the root's slope ruins a sparse gradient."""

import torch
from torch import nn

torch.manual_seed(0)
sources = torch.randint(20, (10, 8))
neighbours = (sources + torch.randint(1, 20, (10, 8))) % 20
neighbours[7, 5] = sources[7, 5]
positions = nn.Embedding(20, 4, sparse=True)
optimizer = torch.optim.SparseAdam(positions.parameters(), lr=0.05)

for step in range(10):
    offsets = positions(sources[step]) - positions(neighbours[step])
    squared = offsets.square().sum(dim=1)
    lengths = squared.sqrt()  # origin: step 7 backward
    loss = (lengths - 1).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
