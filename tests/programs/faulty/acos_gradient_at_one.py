"""An unscaled reading saturates tanh at 1, where acos is finite but its derivative is not."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
readings = torch.randn(12, 16, 3)
angles = torch.rand(12, 16, 1) * 3
readings[7, 4] *= 1e5
model = nn.Linear(3, 1)
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)

for step in range(12):
    cosine = torch.tanh(model(readings[step]))
    angle = torch.acos(cosine)  # origin: step 7 backward
    loss = F.mse_loss(angle, angles[step])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
