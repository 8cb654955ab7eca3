"""A discriminator, with two backward calls, and a generator take turns; a round is one step."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
generator = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 2))
discriminator = nn.Sequential(nn.Linear(2, 8), nn.LeakyReLU(0.2), nn.Linear(8, 1))
generator_optimizer = torch.optim.Adam(generator.parameters(), lr=2e-3)
discriminator_optimizer = torch.optim.Adam(discriminator.parameters(), lr=2e-3)

for _ in range(9):
    real, fake = torch.randn(16, 2) + 1, generator(torch.randn(16, 3))
    discriminator_optimizer.zero_grad()
    F.softplus(-discriminator(real)).mean().backward()
    F.softplus(discriminator(fake.detach())).mean().backward()
    discriminator_optimizer.step()
    generator_optimizer.zero_grad()
    F.softplus(-discriminator(fake)).mean().backward()
    generator_optimizer.step()
# steps: 9
