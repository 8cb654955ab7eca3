"""Preparing the data set turns one empty document into 0/0, which a later batch picks up."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
counts = torch.randint(1, 9, (80, 6)).float()
counts[51] = 0
topics = counts[:, :3].argmax(dim=1)
frequencies = counts / counts.sum(dim=1, keepdim=True)  # origin: step 6 input
loader = DataLoader(TensorDataset(frequencies, topics), batch_size=8)
model = nn.Linear(6, 3)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for batch, topic in loader:
    loss = F.cross_entropy(model(batch), topic)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
