"""A class absent from a batch has a mean of 0/0, which replaces a buffer that no loss reads."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
features = torch.randn(10, 12, 5)
labels = (torch.arange(12) % 3).repeat(10, 1)
labels[6] %= 2


class Prototypes(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder, self.head = nn.Linear(5, 8), nn.Linear(8, 3)
        self.register_buffer("centres", torch.zeros(3, 8))

    def forward(self, x, label):
        hidden = self.encoder(x).tanh()
        members = F.one_hot(label, 3).float().T
        sums = members @ hidden.detach()
        means = sums / members.sum(dim=1, keepdim=True)  # origin: step 6 forward
        self.centres = 0.9 * self.centres + 0.1 * means
        return self.head(hidden)


model = Prototypes()
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)

for step in range(10):
    loss = F.cross_entropy(model(features[step], labels[step]), labels[step])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
