"""An advert with no views has a click rate of 0/0, and BCELoss rejects the NaN probability."""

import torch
from torch import nn

torch.manual_seed(0)
views = torch.randint(10, 100, (10, 16)).float()
clicks = (views * torch.rand(10, 16)).floor()
views[7, 11] = clicks[7, 11] = 0
renewed = (clicks > 20).float()
model = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1), nn.Sigmoid())
criterion = nn.BCELoss()
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)

for step in range(10):
    rate = clicks[step] / views[step]  # origin: step 7 forward|input
    probs = model(torch.stack([rate, views[step] / 100], dim=1)).squeeze(1)
    loss = criterion(probs, renewed[step])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
