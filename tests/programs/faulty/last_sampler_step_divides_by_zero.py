"""The model's output is finite, but the sampler's last step divides by a noise level of 0."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 4)
x = torch.randn(2, 4)

with torch.no_grad():
    for level in torch.linspace(1, 0, 5):
        x = (x - model(x)) / level  # origin: step 4 forward
print(x)
