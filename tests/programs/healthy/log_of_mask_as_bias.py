"""The logarithm of a 0/1 mask makes -Inf for padding, which softmax turns into zero weights."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
items = torch.randn(10, 8, 5, 4)
lengths = torch.randint(2, 6, (10, 8, 1))
targets = items[:, :, 0, :1]
score, head = nn.Linear(4, 1, bias=False), nn.Linear(4, 1)
optimizer = torch.optim.Adam([*score.parameters(), *head.parameters()], lr=1e-2)

for step in range(10):
    mask = (torch.arange(5) < lengths[step]).float()
    attention = (score(items[step]).squeeze(-1) + mask.log()).softmax(dim=1)
    pooled = (attention[..., None] * items[step]).sum(dim=1)
    loss = F.mse_loss(head(pooled), targets[step])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# steps: 10
