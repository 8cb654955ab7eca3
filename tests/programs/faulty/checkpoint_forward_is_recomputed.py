"""A blank row is normalised as 0/0 in a checkpoint, and backward makes the same NaN again."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

torch.manual_seed(0)
features = torch.randn(10, 8, 6)
features[5, 0] = 0
labels = torch.randint(3, (10, 8))
stem, head = nn.Linear(6, 8, bias=False), nn.Linear(8, 3)
optimizer = torch.optim.SGD([*stem.parameters(), *head.parameters()], lr=0.1)


def block(hidden):
    rms = hidden.square().mean(dim=-1, keepdim=True).sqrt()
    normed = hidden / rms  # origin: step 5 forward
    return head(F.silu(normed))


for step in range(10):
    logits = checkpoint(block, stem(features[step]), use_reentrant=True)
    loss = F.cross_entropy(logits, labels[step])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
