"""A physics loss calls autograd.grad twice in its forward pass; neither call ends a step."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(1, 16), nn.Tanh(), nn.Linear(16, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)
ends = torch.tensor([[0.0], [1.0]])

for _ in range(10):
    x = torch.rand(16, 1, requires_grad=True)
    height = model(x)
    (slope,) = torch.autograd.grad(height.sum(), x, create_graph=True)
    (curvature,) = torch.autograd.grad(slope.sum(), x, create_graph=True)
    residual = curvature + torch.sin(torch.pi * x)
    loss = residual.square().mean() + model(ends).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# steps: 10
