"""A per-sample function under vmap divides by a cloud's total mass, which is zero for one."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
points = torch.randn(10, 6, 5, 3)
masses = torch.rand(10, 6, 5)
masses[6, 4] = 0
targets = points.mean(dim=2)
model = nn.Linear(3, 3)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)


def centre(cloud, mass):
    moment = mass @ model(cloud)
    return moment / mass.sum()  # origin: step 6 forward


for step in range(10):
    centres = torch.vmap(centre)(points[step], masses[step])
    loss = F.mse_loss(centres, targets[step])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
