"""A buffer of each sample's lowest loss is refilled with Inf and stays partly Inf across steps."""

import torch
from torch import nn

torch.manual_seed(0)
features = torch.randn(32, 4)
targets = features.sum(dim=1, keepdim=True)
model = nn.Linear(4, 1)
model.register_buffer("lowest", torch.zeros(32, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)

for _ in range(3):
    model.lowest.fill_(torch.inf)
    for rows in torch.randperm(32).split(8):
        errors = (model(features[rows]) - targets[rows]).square()
        model.lowest[rows] = torch.minimum(model.lowest[rows], errors.detach())
        loss = errors.mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
# steps: 12
