"""An update with no optimizer divides by the gradient's norm, which is zero on a blank batch."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
features = torch.randn(10, 8, 4)
targets = features.sum(dim=-1, keepdim=True)
features[5] = 0
model = nn.Linear(4, 1, bias=False)

for step in range(10):
    loss = F.mse_loss(model(features[step]), targets[step])
    model.zero_grad()
    loss.backward()
    with torch.no_grad():
        for weight in model.parameters():
            direction = weight.grad / weight.grad.norm()  # origin: step 5 optimizer
            weight -= 0.1 * direction
