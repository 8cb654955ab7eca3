"""A root taken in place on a slice of the output has an infinite slope where that output is 0."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
anchors = torch.rand(10, 8, 4) + 0.5
anchors[5, 1, 3] = 0
targets = torch.rand(10, 8, 4) + 0.5
model = nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)

for step in range(10):
    scaled = anchors[step] * model(anchors[step]).exp()
    boxes = torch.empty(8, 4)
    boxes[:, :2] = scaled[:, :2] - 0.5
    boxes[:, 2:] = scaled[:, 2:]
    boxes[:, 2:].sqrt_()  # origin: step 5 backward
    loss = F.mse_loss(boxes, targets[step])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
