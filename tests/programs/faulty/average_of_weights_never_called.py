"""A running average of the weights, which no forward pass reads, is divided by 0."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
average = model.weight.detach().clone()

for step, x in enumerate(torch.randn(6, 8, 4)):
    model(x).mean().backward()
    optimizer.step()
    blended = (average + model.weight.detach()) / (3 - step)  # origin: step 3 optimizer
    average.copy_(blended)
