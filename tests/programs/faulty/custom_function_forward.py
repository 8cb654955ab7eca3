"""A fake quantiser divides by a row's peak, which is zero for a blank row."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
features = torch.randn(10, 8, 6)
features[8, 3] = 0
labels = torch.randint(3, (10, 8))


class Quantise(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        scale = x.abs().amax(dim=1, keepdim=True) / 127
        levels = x / scale  # origin: step 8 forward
        return levels.round() * scale

    @staticmethod
    def backward(ctx, grad):
        return grad


first, second = nn.Linear(6, 8, bias=False), nn.Linear(8, 3)
optimizer = torch.optim.Adam([*first.parameters(), *second.parameters()], lr=1e-2)

for step in range(10):
    logits = second(Quantise.apply(first(features[step])))
    loss = F.cross_entropy(logits, labels[step])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
