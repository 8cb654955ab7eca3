"""A silent clip has zero energy, and the derivative of its root fails in a reentrant checkpoint."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

torch.manual_seed(0)
clips = torch.randn(10, 8, 6)
clips[4, 1] = 0
loudness = clips.abs().mean(dim=-1)
stem, filters = nn.Linear(6, 8, bias=False), nn.Linear(8, 8, bias=False)
optimizer = torch.optim.Adam([*stem.parameters(), *filters.parameters()], lr=1e-2)


def level(hidden):
    energy = filters(hidden).square().mean(dim=-1)
    return energy.sqrt()  # origin: step 4 backward


for step in range(10):
    predicted = checkpoint(level, stem(clips[step]), use_reentrant=True)
    loss = F.mse_loss(predicted, loudness[step])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
