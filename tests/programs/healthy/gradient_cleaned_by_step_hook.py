"""One gain's gradient is NaN in some steps, and is zeroed by a pre-hook of the optimizer."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
pixels = torch.rand(12, 16, 3) + 0.1
pixels[2::4, 0, 1] = 0
targets = (2 * pixels).sqrt()
gains = nn.Parameter(torch.ones(3))
optimizer = torch.optim.Adam([gains], lr=0.02)


def clean(*_):
    gains.grad.nan_to_num_(0.0, 1e5, -1e5)


optimizer.register_step_pre_hook(clean)
for step in range(12):
    loss = F.mse_loss((pixels[step] * gains).sqrt(), targets[step])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# steps: 12
