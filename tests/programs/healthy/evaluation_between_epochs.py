"""Evaluation runs before, between and after the epochs, with and without no_grad; it is no step."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
features, held_out = torch.randn(4, 16, 4), torch.randn(3, 16, 4)
model = nn.Sequential(nn.Linear(4, 8, bias=False), nn.BatchNorm1d(8), nn.Tanh(), nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)


def evaluate():
    model.eval()
    errors = [F.mse_loss(model(batch), batch[:, :1]).item() for batch in held_out]
    model.train()
    return sum(errors) / len(errors)


with torch.no_grad():
    print(evaluate())
for epoch in range(3):
    for batch in features:
        loss = F.mse_loss(model(batch), batch[:, :1])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    with torch.set_grad_enabled(epoch == 1):
        print(evaluate())
print(evaluate())
# steps: 12
