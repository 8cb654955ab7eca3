"""Each task adapts a copy of the weights by gradient; only the outer update is a step."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.func import functional_call

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)

for _ in range(6):
    optimizer.zero_grad()
    for amplitude in torch.rand(3) + 0.5:
        support, query = torch.randn(2, 8, 1)
        weights = dict(model.named_parameters())
        inner = F.mse_loss(functional_call(model, weights, support), amplitude * support.sin())
        grads = torch.autograd.grad(inner, list(weights.values()), create_graph=True)
        adapted = {k: w - 0.05 * g for (k, w), g in zip(weights.items(), grads, strict=True)}
        F.mse_loss(functional_call(model, adapted, query), amplitude * query.sin()).backward()
    optimizer.step()
# steps: 6
