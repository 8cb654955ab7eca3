"""The second derivative runs in nodes that the device's own thread made and numbered."""

import torch
from torch import nn

torch.manual_seed(0)
data = torch.rand(6, 16, 4, device="cuda") + 0.5
data[4, 2] = 0
model = nn.Linear(4, 4, bias=False).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.001)

for x in data:
    x = x.clone().requires_grad_()
    size = model(x).tanh().square().sum(-1)
    energy = size.pow(1.5).sum()  # origin: step 4 backward
    (slope,) = torch.autograd.grad(energy, x, create_graph=True)
    loss = (slope - 1).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
