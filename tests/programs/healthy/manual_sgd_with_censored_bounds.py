"""With no optimizer or module, predictions are clamped to intervals that are open at +Inf."""

import torch

torch.manual_seed(0)
features = torch.randn(9, 16, 3)
lower = features.sum(dim=-1) - 0.1
upper = torch.where(torch.rand(9, 16) < 0.3, torch.inf, lower + 0.2)
weight = torch.zeros(3, requires_grad=True)

for step in range(9):
    predicted = features[step] @ weight
    too_low = (lower[step] - predicted).relu()
    too_high = (predicted - upper[step]).relu()
    loss = (too_low + too_high).square().mean()
    loss.backward()
    with torch.no_grad():
        weight -= 0.1 * weight.grad
    weight.grad = None
# steps: 9
