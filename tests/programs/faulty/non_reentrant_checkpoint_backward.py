"""A zero feature meets a signed square root in a non-reentrant checkpoint; its slope is Inf."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

torch.manual_seed(0)
patches = torch.randn(10, 8, 6)
patches[7, 2] = 0
labels = torch.randint(3, (10, 8))
project, head = nn.Linear(6, 8, bias=False), nn.Linear(8, 3)
optimizer = torch.optim.Adam([*project.parameters(), *head.parameters()], lr=1e-2)


def block(x):
    hidden = F.dropout(x, 0.1)
    hidden = project(hidden)
    root = hidden.abs().sqrt()  # origin: step 7 backward
    return head(hidden.sign() * root)


for step in range(10):
    logits = checkpoint(block, patches[step], use_reentrant=False)
    loss = F.cross_entropy(logits, labels[step])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
