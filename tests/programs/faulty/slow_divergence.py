"""The learning rate is too high, so the error doubles each step until the loss overflows."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
features = torch.eye(4).repeat(2, 1) * 2
targets = torch.tensor([[1.0], [-2.0], [0.5], [3.0]]).repeat(2, 1)
model = nn.Linear(4, 1, bias=False)
nn.init.zeros_(model.weight)
optimizer = torch.optim.SGD(model.parameters(), lr=1.5)

for _ in range(80):
    predicted = model(features)
    loss = F.mse_loss(predicted, targets)  # origin: step 62 forward
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
