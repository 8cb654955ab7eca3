"""A CRF's weight holds -Inf for forbidden transitions; every tag stays reachable."""

import torch
from torch import nn

torch.manual_seed(0)
words = torch.randn(10, 5, 8, 4)
tags = (words[..., 0] > 0).long()
emit = nn.Linear(4, 3)
transitions = nn.Parameter(torch.zeros(3, 3))
with torch.no_grad():
    transitions[0, 2] = -torch.inf
optimizer = torch.optim.SGD([transitions, *emit.parameters()], lr=0.05)

for step in range(10):
    emissions, path = emit(words[step]), tags[step]
    gold = emissions.gather(2, path[..., None]).sum(dim=(0, 2))
    gold = gold + transitions[path[:-1], path[1:]].sum(dim=0)
    alpha = emissions[0]
    for emission in emissions[1:]:
        alpha = (alpha[:, :, None] + transitions).logsumexp(dim=1) + emission
    loss = (alpha.logsumexp(dim=1) - gold).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# steps: 10
