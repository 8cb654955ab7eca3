"""NumPy takes a logarithm in place in a tensor's memory, and one count is negative."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
counts = torch.rand(10, 8, 4) * 20 + 1
targets = counts.log().mean(dim=-1, keepdim=True)
counts[5, 2, 1] = -1
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

for step in range(10):
    batch = counts[step].clone()
    np.log(batch.numpy(), out=batch.numpy())  # origin: step 5 forward|input
    loss = F.mse_loss(model(batch), targets[step])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
