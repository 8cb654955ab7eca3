"""The gradients come from autograd.grad, and are finite although the loss is not."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step, x in enumerate(torch.randn(6, 8, 4)):
    extra = x[: 0 if step == 3 else 8].mean()  # origin: step 3 forward
    loss = model(x).square().mean() + extra
    model.weight.grad, model.bias.grad = torch.autograd.grad(loss, [model.weight, model.bias])
    optimizer.step()
