"""Every probability is exactly 0 or 1, so its logarithm looks like a mask and is none."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step, x in enumerate(torch.randn(6, 8, 4)):
    probability = model(x * (1e6 if step == 3 else 1)).sigmoid()
    surprise = probability.log()  # origin: step 3 forward
    surprise.mean().neg().backward()
    optimizer.step()
