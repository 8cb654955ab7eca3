"""A root at zero makes a NaN gradient, which a hook replaces before it reaches any weight."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
features = torch.randn(10, 16, 4)
features[::3, 0] = 0
targets = features.norm(dim=-1)
model = nn.Linear(4, 4, bias=False)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)

for step in range(10):
    hidden = model(features[step])
    hidden.register_hook(lambda grad: grad.nan_to_num(0.0, 0.0, 0.0))
    loss = F.mse_loss(hidden.square().sum(dim=1).sqrt(), targets[step])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# steps: 10
