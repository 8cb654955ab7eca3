"""A sparsity penalty's root has slope Inf at a pruned gate; clipping turns that Inf into NaN."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
features = torch.randn(10, 16, 6)
targets = features[..., :2].sum(dim=-1, keepdim=True)
gates = nn.Parameter(torch.ones(6))
head = nn.Linear(6, 1)
weights = [gates, *head.parameters()]
optimizer = torch.optim.SGD(weights, lr=0.05)

for step in range(10):
    error = F.mse_loss(head(features[step] * gates), targets[step])
    penalty = gates.sqrt().sum()  # origin: step 5 backward
    optimizer.zero_grad()
    (error + 0.01 * penalty).backward()
    nn.utils.clip_grad_norm_(weights, max_norm=1.0)
    optimizer.step()
    if step == 4:
        gates.data[gates.argmin()] = 0
