"""The teacher's averaging rate is the root of the time left, which turns negative."""

import copy

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
views = torch.randn(12, 16, 6)
student = nn.Sequential(nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 4))
teacher = copy.deepcopy(student).requires_grad_(False)
optimizer = torch.optim.SGD(student.parameters(), lr=0.1)
planned_steps = 8

for step in range(12):
    predicted = student(views[step] + 0.1 * torch.randn(16, 6))
    with torch.no_grad():
        remaining = torch.tensor(1 - step / planned_steps)
        rate = 0.1 * remaining.sqrt()  # origin: step 9 forward
        for average, weight in zip(teacher.parameters(), student.parameters(), strict=True):
            average.lerp_(weight, rate)
        target = teacher(views[step])
    loss = F.mse_loss(predicted, target)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
