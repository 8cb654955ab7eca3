"""A missing label arrives as NaN, and multiplying its error by a zero weight does not remove it."""

import numpy as np
import torch
from torch import nn

torch.manual_seed(0)
rng = np.random.default_rng(0)
features = torch.randn(10, 8, 5)
assays = rng.normal(size=(10, 8, 3)).tolist()
assays[6][2][1] = float("nan")
model = nn.Linear(5, 3)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)

for step in range(10):
    labels = torch.tensor(assays[step])  # origin: step 6 input
    measured = labels.isfinite().float()
    errors = (model(features[step]) - labels).square()
    loss = (errors * measured).sum() / measured.sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
