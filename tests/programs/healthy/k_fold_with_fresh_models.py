"""Each fold trains a new model with a new optimizer, and fills in its part of a NaN table."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
features = torch.randn(30, 4)
targets = features.sum(dim=1, keepdim=True)
folds = torch.arange(30) % 3
out_of_fold = torch.full((30, 1), torch.nan)

for fold in range(3):
    held_out = folds == fold
    model = nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(5):
        loss = F.mse_loss(model(features[~held_out]), targets[~held_out])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    with torch.no_grad():
        out_of_fold[held_out] = model(features[held_out])
    print((out_of_fold - targets).abs().nanmean().item())
# steps: 15
