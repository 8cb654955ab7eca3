"""One label names a retired class, whose logit is always masked, so its cross entropy is Inf."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
features = torch.randn(12, 16, 6)
labels = torch.randint(4, (12, 16))
labels[8, 5] = 4
retired = torch.tensor([False, False, False, False, True])
model = nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Linear(16, 5))
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)

for step in range(12):
    logits = model(features[step])
    logits = logits.masked_fill(retired, -torch.inf)
    loss = F.cross_entropy(logits, labels[step])  # origin: step 8 forward
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
