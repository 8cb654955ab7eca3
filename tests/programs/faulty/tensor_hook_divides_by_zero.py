"""A hook scales each row's gradient to unit length, and a row of weight zero makes that 0/0."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
features = torch.randn(10, 8, 6)
labels = torch.randint(3, (10, 8))
weights = torch.ones(10, 8)
weights[6, 4] = 0
trunk, head = nn.Linear(6, 8), nn.Linear(8, 3)
optimizer = torch.optim.SGD([*trunk.parameters(), *head.parameters()], lr=0.01)


def equalise(grad):
    length = grad.norm(dim=1, keepdim=True)
    return grad / length  # origin: step 6 backward


for step in range(10):
    hidden = trunk(features[step]).tanh()
    hidden.register_hook(equalise)
    losses = F.cross_entropy(head(hidden), labels[step], reduction="none")
    loss = (losses * weights[step]).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
