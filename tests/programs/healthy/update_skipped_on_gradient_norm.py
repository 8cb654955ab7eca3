"""A blank batch gives NaN gradients; the program tests their norm and drops them unapplied."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
features = torch.randn(10, 8, 4)
features[4] = 0
targets = features.sum(dim=-1, keepdim=True)
model = nn.Linear(4, 1, bias=False)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)

for step in range(10):
    loss = F.mse_loss(model(features[step]), targets[step]).sqrt()
    optimizer.zero_grad()
    loss.backward()
    norm = nn.utils.clip_grad_norm_(model.parameters(), max_norm=1.0)
    if not norm.isfinite():
        optimizer.zero_grad()
    optimizer.step()
# steps: 10
