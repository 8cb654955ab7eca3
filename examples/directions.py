"""Predict from the direction of each reading. One reading is all zeros, and has no direction."""

import torch
from torch import nn

torch.manual_seed(0)
readings = torch.randn(640, 3)
readings[365] = 0
targets = readings[:, :1].sign()

model = nn.Linear(3, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for rows in torch.arange(640).split(32):
    length = readings[rows].norm(dim=1, keepdim=True)
    direction = readings[rows] / length
    loss = nn.functional.mse_loss(model(direction), targets[rows])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
