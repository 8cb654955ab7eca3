"""A graph network is built on the meta device, then materialised and fed a sparse adjacency."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
with torch.device("meta"):
    model = nn.Linear(4, 2)
model.to_empty(device="cpu")
model.reset_parameters()
links = (torch.rand(12, 12) < 0.15).float()
links[5] = 0
inverse_degree = links.sum(dim=1, keepdim=True).reciprocal()
inverse_degree[inverse_degree.isinf()] = 0
adjacency = (links * inverse_degree + torch.eye(12)).to_sparse()
features = torch.randn(12, 4)
labels = (features[:, 0] > 0).long()
optimizer = torch.optim.Adam(model.parameters(), lr=0.05)

for _ in range(8):
    loss = F.cross_entropy(torch.sparse.mm(adjacency, model(features)), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# steps: 8
