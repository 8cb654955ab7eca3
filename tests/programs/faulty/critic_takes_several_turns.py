"""The critic takes three turns to the generator's one; one real batch has a negative amount."""

import torch
from torch import nn

torch.manual_seed(0)
amounts = torch.rand(8, 3, 16, 2) + 0.5
amounts[4, 1, 9, 0] = -1
generator = nn.Linear(3, 2)
critic = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 1))
generator_optimizer = torch.optim.RMSprop(generator.parameters(), lr=1e-3)
critic_optimizer = torch.optim.RMSprop(critic.parameters(), lr=1e-3)

for step in range(8):
    for real in amounts[step]:
        fake = generator(torch.randn(16, 3)).detach()
        real_score = critic(real.log())  # origin: step 13 forward
        critic_optimizer.zero_grad()
        (critic(fake).mean() - real_score.mean()).backward()
        critic_optimizer.step()
    generator_optimizer.zero_grad()
    (-critic(generator(torch.randn(16, 3))).mean()).backward()
    generator_optimizer.step()
