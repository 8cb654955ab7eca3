"""The first illegal action has probability 0 and log-probability -Inf; their product is NaN."""

import torch
from torch import nn

torch.manual_seed(0)
states = torch.randn(10, 16, 6)
advantages = torch.randn(10, 16)
legal = torch.ones(10, 16, 4, dtype=torch.bool)
legal[5:, ::4, 3] = False
policy = nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Linear(16, 4))
optimizer = torch.optim.Adam(policy.parameters(), lr=1e-2)

for step in range(10):
    logits = policy(states[step]).masked_fill(~legal[step], -torch.inf)
    log_probs = logits.log_softmax(dim=-1)
    probs = log_probs.exp()
    taken = log_probs.gather(1, torch.multinomial(probs, 1)).squeeze(1)
    entropy = -(probs * log_probs).sum(dim=-1)  # origin: step 5 forward
    loss = -(taken * advantages[step] + 0.01 * entropy).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
