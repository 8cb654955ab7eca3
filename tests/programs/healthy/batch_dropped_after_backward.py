"""The loop tests the gradient norm, and goes on to the next batch without an update."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

for step in range(6):
    optimizer.zero_grad()
    (model(torch.randn(8, 4)) / float(step != 3)).mean().backward()
    if not nn.utils.clip_grad_norm_(model.parameters(), 1.0).isfinite():
        continue
    optimizer.step()
# steps: 5
