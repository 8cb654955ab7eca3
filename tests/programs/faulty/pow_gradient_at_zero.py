"""A black pixel reaches gamma correction, whose fractional power has an infinite slope at 0."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
raw = torch.rand(12, 2, 3, 4, 4) * 0.9 + 0.1
raw[9, 1, 2, 0, 3] = 0
reference = (0.8 * raw) ** 0.45


class Camera(nn.Module):
    def __init__(self):
        super().__init__()
        self.log_gain = nn.Parameter(torch.zeros(3, 1, 1))

    def forward(self, image):
        balanced = image * self.log_gain.exp()
        return balanced**0.45  # origin: step 9 backward


camera = Camera()
optimizer = torch.optim.Adam(camera.parameters(), lr=1e-2)

for step in range(12):
    loss = F.mse_loss(camera(raw[step]), reference[step])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
