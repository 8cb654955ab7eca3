"""A residual branch starts small. Autocast casts its weights, which are still no first layer."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
embed, head = nn.Embedding(16, 16), nn.Linear(16, 16)
branch = nn.Sequential(*(nn.Linear(16, 16, bias=False) for _ in range(6)))
for layer in branch[1:]:
    nn.init.normal_(layer.weight, std=0.005)
optimizer = torch.optim.Adam(nn.ModuleList([embed, branch, head]).parameters(), lr=1e-4)

for _ in range(12):
    tokens = torch.randint(16, (32,))
    with torch.autocast("cpu", torch.bfloat16):
        x = embed(tokens)
        loss = F.cross_entropy(head(x + branch(x)), tokens)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# steps: 12
