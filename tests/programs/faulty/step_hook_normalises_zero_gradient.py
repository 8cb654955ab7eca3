"""A pre-hook of every optimizer scales each gradient to unit length, and one is all zeros."""

import torch
from torch import nn
from torch.optim.optimizer import register_optimizer_step_pre_hook

torch.manual_seed(0)
features = torch.randn(10, 8, 6)
features[4] = 0
model = nn.Linear(6, 1, bias=False)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)


def normalise(*_):
    model.weight.grad /= model.weight.grad.norm()  # origin: step 4 optimizer


with register_optimizer_step_pre_hook(normalise):
    for step in range(10):
        loss = (model(features[step]) - 1).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
