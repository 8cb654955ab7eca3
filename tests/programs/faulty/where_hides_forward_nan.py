"""The root of a negative depth is NaN; where keeps it from the loss but not from the gradient."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
depths = torch.rand(10, 16) + 1
depths[6, 3] = -2
flows = 1.5 * depths.clamp(min=0).sqrt()
log_scale = nn.Parameter(torch.zeros(()))
optimizer = torch.optim.SGD([log_scale], lr=0.1)

for step in range(10):
    head = depths[step] * log_scale.exp()
    root = head.sqrt()  # origin: step 6 forward|backward
    flow = torch.where(head > 0, root, 0.0)
    loss = F.mse_loss(flow, flows[step])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
