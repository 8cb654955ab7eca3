"""Advantages with no spread are 0/0, and come back to PyTorch from a NumPy buffer."""

import numpy as np
import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
buffer = np.zeros((8, 4), np.float32)

for step, x in enumerate(torch.randn(6, 8, 4)):
    with torch.no_grad():
        values = model(x) * (step != 3)
        advantages = values / values.std()  # origin: step 3 forward
    buffer[:] = advantages.numpy()
    (model(x) * torch.as_tensor(buffer)).mean().backward()
    optimizer.step()
