"""The model's forward and backward passes are a graph each."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 8), nn.Tanh(), nn.Linear(8, 1)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
model = torch.cuda.make_graphed_callables(model, (torch.randn(16, 8, device="cuda"),))

for _ in range(5):
    loss = model(torch.randn(16, 8, device="cuda")).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# steps: 5
