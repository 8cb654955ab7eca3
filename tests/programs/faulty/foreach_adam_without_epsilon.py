"""An unfrozen embedding has unused rows, so foreach Adam with eps=0 updates them by 0/0."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
tokens = torch.randint(30, (10, 16))
labels = tokens % 3
embedding, head = nn.Embedding(40, 8), nn.Linear(8, 3)
embedding.requires_grad_(False)
weights = [*embedding.parameters(), *head.parameters()]
optimizer = torch.optim.Adam(weights, lr=1e-2, eps=0, foreach=True)

for step in range(10):
    if step == 4:
        embedding.requires_grad_(True)
    loss = F.cross_entropy(head(embedding(tokens[step])), labels[step])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()  # origin: step 4 optimizer
