"""One loop trains two models in turn, each for several steps."""

import torch
from torch import nn

torch.manual_seed(0)
models = [nn.Linear(4, 1), nn.Linear(4, 1)]
optimizers = [torch.optim.SGD(model.parameters(), lr=0.01) for model in models]

for model, optimizer in zip(models, optimizers, strict=True):
    for x in torch.randn(3, 8, 4):
        model(x).mean().backward()
        optimizer.step()
# steps: 6
