"""LBFGS runs forward and backward several times inside each call, which is still one step."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
features = torch.randn(32, 3)
targets = features.prod(dim=1, keepdim=True).tanh()
model = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1))
optimizer = torch.optim.LBFGS(model.parameters(), max_iter=3, line_search_fn="strong_wolfe")


def closure():
    optimizer.zero_grad()
    loss = F.mse_loss(model(features), targets)
    loss.backward()
    return loss


for _ in range(4):
    optimizer.step(closure)
# steps: 4
