"""A fill value of 1e30 overflows BatchNorm's running variance while the loss stays finite."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
readings = torch.randn(10, 16, 4)
labels = (readings[..., 0] > 0).long()
readings[5, 7, 3] = 1e30
norm, head = nn.BatchNorm1d(4), nn.Linear(4, 2)
optimizer = torch.optim.SGD([*norm.parameters(), *head.parameters()], lr=0.1)

for step in range(10):
    standard = norm(readings[step])  # origin: step 5 forward
    loss = F.cross_entropy(head(standard), labels[step])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
