"""Learn an embedding in which the two items of a matching pair lie close. It turns NaN."""

import torch
from torch import nn

torch.manual_seed(0)
items = torch.randn(500, 12)
kinds = items[:, :3].argmax(dim=1)


class Pairs(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Sequential(nn.Linear(12, 32), nn.Tanh(), nn.Linear(32, 4))

    def forward(self, left, right):
        gap = self.embed(left) - self.embed(right)
        return gap.square().sum(dim=1).sqrt()


model = Pairs()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for _ in range(200):
    left, right = torch.randint(500, (2, 16))
    distance = model(items[left], items[right])
    loss = torch.where(kinds[left] == kinds[right], distance, (1 - distance).relu()).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"loss {loss.item():.3f}")
