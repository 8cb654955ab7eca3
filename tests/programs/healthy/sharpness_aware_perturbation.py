"""The weights are moved in place between two passes, before the optimizer has stepped."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for x in torch.randn(5, 8, 4):
    model(x).square().mean().backward()
    with torch.no_grad():
        shift = 0.05 * model.weight.grad
        model.weight += shift
    optimizer.zero_grad()
    model(x).square().mean().backward()
    with torch.no_grad():
        model.weight -= shift
    optimizer.step()
# steps: 5
