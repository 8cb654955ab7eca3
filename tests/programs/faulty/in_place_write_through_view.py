"""A logarithm in place on a view of two columns writes NaN into the batch that owns them."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
table = torch.rand(10, 8, 5) + 0.5
table[7, 3, 4] = -1
targets = table[..., :1] * 2
model = nn.Sequential(nn.Linear(5, 8), nn.Tanh(), nn.Linear(8, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)

for step in range(10):
    batch = table[step].clone()
    columns = batch.T
    amounts, ages = columns[3:], columns[:2]
    amounts.log_()  # origin: step 7 forward|input
    ages.sub_(1).mul_(2)
    loss = F.mse_loss(model(batch), targets[step])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
