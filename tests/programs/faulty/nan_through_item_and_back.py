"""The mean of no positive samples is NaN; it leaves as a Python float and returns as a factor."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
features = torch.randn(10, 8, 4)
labels = (torch.arange(8) % 2).repeat(10, 1)
labels[5] = 0
model = nn.Linear(4, 2)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
difficulty = 1.0

for step in range(10):
    losses = F.cross_entropy(model(features[step]), labels[step], reduction="none")
    on_positives = losses.detach()[labels[step] == 1].mean()  # origin: step 5 forward
    difficulty = 0.9 * difficulty + 0.1 * on_positives.item()
    loss = losses.mean() * difficulty
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
