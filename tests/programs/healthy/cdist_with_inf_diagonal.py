"""Each point's distance to itself is set to Inf so that the minimum finds its nearest neighbour."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
points = torch.randn(10, 12, 5)
encoder = nn.Linear(5, 3, bias=False)
optimizer = torch.optim.Adam(encoder.parameters(), lr=1e-2)

for batch in points:
    embedded = F.normalize(encoder(batch), dim=1)
    distances = torch.cdist(embedded, embedded)
    distances = distances + torch.diag(torch.full((12,), torch.inf))
    nearest = distances.min(dim=1).values
    loss = -(nearest + 1e-4).log().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# steps: 10
