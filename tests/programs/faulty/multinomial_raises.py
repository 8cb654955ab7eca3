"""The temperature is annealed to zero, so the logits become Inf and sampling raises."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
states = torch.randn(10, 16, 5)
policy = nn.Sequential(nn.Linear(5, 16), nn.Tanh(), nn.Linear(16, 3))
optimizer = torch.optim.Adam(policy.parameters(), lr=1e-2)

for step in range(10):
    temperature = max(0.0, 1 - step / 8)
    logits = policy(states[step])
    sharpened = logits / temperature  # origin: step 8 forward
    probs = sharpened.softmax(dim=-1)
    actions = torch.multinomial(probs, 1).squeeze(1)
    rewards = (actions == states[step, :, :3].argmax(dim=1)).float()
    loss = (F.cross_entropy(sharpened, actions, reduction="none") * rewards).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
