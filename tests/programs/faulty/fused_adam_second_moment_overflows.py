"""A fill value of 1e30 gives a finite gradient whose square overflows in fused AdamW's state."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
readings = torch.randn(10, 16, 4)
targets = readings.sum(dim=-1, keepdim=True)
readings[6, 3, 2] = 1e30
model = nn.Linear(4, 1)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2, fused=True)

for step in range(10):
    loss = F.l1_loss(model(readings[step]), targets[step])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()  # origin: step 6 optimizer
