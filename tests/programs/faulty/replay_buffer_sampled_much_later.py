"""A parked robot's reward is 0/0; it waits 35 steps in the replay buffer before it is used."""

from collections import deque

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
states = torch.randn(45, 8, 4)
distances, fuel = torch.rand(45, 8, 1), torch.rand(45, 8, 1) + 0.5
distances[3, 5] = fuel[3, 5] = 0
replay = deque((torch.randn(8, 4), torch.rand(8, 1)) for _ in range(35))
critic = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
optimizer = torch.optim.SGD(critic.parameters(), lr=0.05)

for step in range(45):
    reward = distances[step] / fuel[step]  # origin: step 3 forward
    replay.append((states[step], reward.clamp(max=2)))
    old_states, old_rewards = replay.popleft()
    loss = F.mse_loss(critic(old_states), old_rewards)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
