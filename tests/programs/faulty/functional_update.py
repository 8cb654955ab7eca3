"""A weight with no module and no optimizer gets the gradient of a root at 0."""

import torch

torch.manual_seed(0)


def loss(weight, scale):
    return (weight * scale).square().sum().sqrt()  # origin: step 3 backward


weight = torch.randn(4)
for step in range(6):
    weight = weight - 0.1 * torch.func.grad(loss)(weight, float(step != 3))
