"""A blank view's key is 0/0; it sits among good rows of a memory bank until the next epoch."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
images = torch.randn(36, 4, 6)
second_views = images + 0.1 * torch.randn(36, 4, 6)
second_views[2, 1] = 0
bank = F.normalize(torch.randn(36, 4, 8), dim=-1)
encoder = nn.Linear(6, 8, bias=False)
optimizer = torch.optim.SGD(encoder.parameters(), lr=0.05)

for step in range(42):
    slot = step % 36
    positives = bank[slot].clone()
    queries = F.normalize(encoder(images[slot]), dim=1)
    with torch.no_grad():
        keys = encoder(second_views[slot])
        keys = keys / keys.norm(dim=1, keepdim=True)  # origin: step 2 forward
        bank[slot] = keys
    loss = F.cross_entropy(queries @ positives.T / 0.2, torch.arange(4))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
