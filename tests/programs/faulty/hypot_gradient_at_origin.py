"""A calm hour gives a wind vector of exactly (0, 0), where the derivative of hypot is 0/0."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
pressure_drops = torch.randn(10, 16, 4)
pressure_drops[5, 9] = 0
speeds = pressure_drops[..., :2].norm(dim=-1)
model = nn.Linear(4, 2, bias=False)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)

for step in range(10):
    east, north = model(pressure_drops[step]).unbind(dim=-1)
    speed = torch.hypot(east, north)  # origin: step 5 backward
    loss = F.smooth_l1_loss(speed, speeds[step])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
