"""Seven micro-batches an epoch are accumulated in threes, so the last update has only one."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
features = torch.randn(7, 8, 4)
targets = features.sum(dim=-1, keepdim=True)
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)

for _ in range(2):
    for index in range(7):
        loss = F.mse_loss(model(features[index]), targets[index])
        (loss / 3).backward()
        if index % 3 == 2 or index == 6:
            optimizer.step()
            optimizer.zero_grad()
# steps: 6
