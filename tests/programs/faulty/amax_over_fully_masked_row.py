"""An empty basket has every item masked, so max pooling leaves the mask's -Inf in its features."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
items = torch.randn(12, 8, 5, 4)
sizes = torch.randint(1, 6, (12, 8))
sizes[7, 2] = 0
spend = torch.randn(12, 8, 1)
encoder, head = nn.Linear(4, 8), nn.Linear(8, 1)
optimizer = torch.optim.Adam([*encoder.parameters(), *head.parameters()], lr=1e-2)

for step in range(12):
    padding = torch.arange(5) >= sizes[step, :, None]
    encoded = encoder(items[step]).masked_fill(padding[..., None], -torch.inf)
    pooled = encoded.amax(dim=1)  # origin: step 7 forward
    loss = F.mse_loss(head(pooled), spend[step])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
