"""The first trainable weights are an adapter's, in a frozen branch that passes little gradient."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
base, head = nn.Linear(16, 16).requires_grad_(False), nn.Linear(16, 3)
adapter = nn.Sequential(nn.Dropout(0.1), nn.Linear(16, 4, bias=False), nn.Linear(4, 16, bias=False))
rest = nn.Sequential(*(nn.Linear(16, 16, bias=False) for _ in range(5))).requires_grad_(False)
for layer in rest:
    nn.init.normal_(layer.weight, std=0.005)
optimizer = torch.optim.AdamW(nn.ModuleList([base, adapter, rest, head]).parameters(), lr=1e-3)

for _ in range(12):
    x = torch.randn(64, 16)
    loss = F.cross_entropy(head(x + rest(base(x) + adapter(x))), x[:, :3].argmax(1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# steps: 12
