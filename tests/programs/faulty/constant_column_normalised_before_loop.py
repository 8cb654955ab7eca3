"""Standardising the data set before training divides a constant column by its zero spread."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
table = torch.randn(64, 5)
table[:, 3] = 1
labels = (table[:, 0] > 0).long()
centred = table - table.mean(dim=0)
standard = centred / table.std(dim=0)  # origin: step 0 forward|input
loader = DataLoader(TensorDataset(standard, labels), batch_size=8, shuffle=True)
model = nn.Linear(5, 2)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for batch, label in loader:
    loss = F.cross_entropy(model(batch), label)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
