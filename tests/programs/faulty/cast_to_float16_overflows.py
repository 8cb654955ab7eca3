"""Activations are sent between two stages in float16, and an outlier's exceed 65504."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
features = torch.randn(10, 8, 4)
features[4, 6, 0] = 1e7
labels = torch.randint(3, (10, 8))
first = nn.Linear(4, 8)
second = nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 3))
optimizer = torch.optim.Adam([*first.parameters(), *second.parameters()], lr=1e-2)

for step in range(10):
    hidden = first(features[step])
    message = hidden.half()  # origin: step 4 forward
    logits = second(message.float())
    loss = F.cross_entropy(logits, labels[step])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
