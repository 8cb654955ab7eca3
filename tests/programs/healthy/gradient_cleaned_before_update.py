"""One gain's gradient is NaN in some steps, and is zeroed in place before the optimizer runs."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
pixels = torch.rand(12, 16, 3) + 0.1
pixels[2::4, 0, 1] = 0
targets = (2 * pixels).sqrt()
gains = nn.Parameter(torch.ones(3))
optimizer = torch.optim.Adam([gains], lr=0.02)

for step in range(12):
    loss = F.mse_loss((pixels[step] * gains).sqrt(), targets[step])
    optimizer.zero_grad()
    loss.backward()
    torch.nan_to_num(gains.grad, nan=0.0, posinf=1e5, neginf=-1e5, out=gains.grad)
    optimizer.step()
# steps: 12
