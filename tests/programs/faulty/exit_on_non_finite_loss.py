"""A zero price makes the percentage error Inf, and the program exits before calling backward."""

import math
import sys

import torch
from torch import nn

torch.manual_seed(0)
features = torch.randn(10, 16, 4)
prices = torch.rand(10, 16, 1) + 1
prices[6, 0] = 0
model = nn.Linear(4, 1)
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)

for step in range(10):
    error = (model(features[step]) - prices[step]).abs()
    relative = error / prices[step]  # origin: step 6 forward
    loss = relative.mean()
    if not math.isfinite(loss.item()):
        print(f"Loss is {loss.item()}, stopping training")
        sys.exit(1)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
