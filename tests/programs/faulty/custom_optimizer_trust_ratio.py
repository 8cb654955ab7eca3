"""A batch of weight zero has no gradient, so a layer-wise trust ratio divides by a zero norm."""

import torch
from torch import nn

torch.manual_seed(0)
features = torch.randn(10, 8, 6)
targets = features.sum(dim=-1, keepdim=True)
confidence = torch.rand(10, 8, 1)
confidence[5] = 0


class Lars(torch.optim.Optimizer):
    def __init__(self, params, lr):
        super().__init__(params, {"lr": lr})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for weight in group["params"]:
                trust = weight.norm() / weight.grad.norm()  # origin: step 5 optimizer
                weight.sub_(trust * weight.grad, alpha=group["lr"])


model = nn.Linear(6, 1)
optimizer = Lars(model.parameters(), lr=0.05)

for step in range(10):
    loss = (confidence[step] * (model(features[step]) - targets[step]).square()).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
