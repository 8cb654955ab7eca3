"""Inductor's Triton kernels, with dropout."""

import torch
from torch import nn

torch.manual_seed(0)
data = torch.rand(8, 16, 8, device="cuda") + 0.5
net = nn.Sequential(nn.Linear(8, 8), nn.GELU(), nn.Dropout(0.1), nn.Linear(8, 1)).cuda()
model = torch.compile(lambda x: net(x.log()), fullgraph=True)
optimizer = torch.optim.Adam(net.parameters())

for x in data:
    optimizer.zero_grad()
    result = model(x)
    loss = result.square().mean()
    loss.backward()
    optimizer.step()
# steps: 8
