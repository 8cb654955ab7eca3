"""The second of four micro-batches is blank and fitted exactly, so the RMSE's slope is Inf."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
features = torch.randn(24, 4, 5)
features[13] = 0
targets = features.sum(dim=-1, keepdim=True)
model = nn.Linear(5, 1, bias=False)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)

for index in range(24):
    mse = F.mse_loss(model(features[index]), targets[index])
    rmse = mse.sqrt()  # origin: step 3 backward
    (rmse / 4).backward()
    if index % 4 == 3:
        optimizer.step()
        optimizer.zero_grad()
