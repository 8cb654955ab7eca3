"""A mask that NumPy built hides every key of one query."""

import numpy as np
import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(6):
    mask = np.triu(np.full((4, 4), -np.inf, np.float32), 1 if step != 3 else 0)
    scores = torch.baddbmm(torch.from_numpy(mask), model(torch.randn(2, 4, 4)), torch.ones(2, 4, 4))
    weights = scores.softmax(dim=-1)  # origin: step 3 forward
    weights.square().sum().backward()
    optimizer.step()
