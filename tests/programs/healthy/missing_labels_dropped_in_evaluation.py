"""The validation loss is NaN where a label is missing, and those elements are left out."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
labels = torch.randn(8, 4)
labels[2] = float("nan")

for x in torch.randn(3, 8, 4):
    model(x).square().mean().backward()
    optimizer.step()
    with torch.no_grad():
        errors = nn.functional.mse_loss(model(x), labels, reduction="none")
        print(errors[~labels.isnan()].mean().item())
# steps: 3
