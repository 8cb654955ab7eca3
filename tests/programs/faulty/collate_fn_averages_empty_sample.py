"""The collate function averages each visit's events, and one visit has none."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader

torch.manual_seed(0)
visits = [(torch.randn(1 + index % 4, 5), index % 2) for index in range(40)]
visits[26] = (torch.zeros(0, 5), 0)


def collate(samples):
    means = [events.mean(dim=0) for events, _ in samples]  # origin: step 6 input
    return torch.stack(means), torch.tensor([label for _, label in samples])


model = nn.Linear(5, 2)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for batch, label in DataLoader(visits, batch_size=4, collate_fn=collate):
    loss = F.cross_entropy(model(batch), label)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
