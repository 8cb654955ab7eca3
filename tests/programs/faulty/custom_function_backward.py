"""A product's backward divides the result by each factor, and one factor is exactly zero."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
exposures = torch.rand(10, 8, 4) + 0.5
exposures[3, 6, 1] = 0
outcomes = 0.5 * exposures.prod(dim=-1, keepdim=True)


class Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx, factors):
        result = factors.prod(dim=1, keepdim=True)
        ctx.save_for_backward(factors, result)
        return result

    @staticmethod
    def backward(ctx, grad):
        factors, result = ctx.saved_tensors
        others = result / factors  # origin: step 3 backward
        return grad * others


gains = nn.Parameter(torch.ones(4))
optimizer = torch.optim.SGD([gains], lr=0.02)

for step in range(10):
    loss = F.mse_loss(Product.apply(exposures[step] * gains), outcomes[step])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
