"""A question with no correct candidate has all scores masked, so their logsumexp is -Inf."""

import torch
from torch import nn

torch.manual_seed(0)
candidates = torch.randn(10, 6, 5, 8)
correct = torch.rand(10, 6, 5) < 0.3
correct[..., 0] = True
correct[4, 3] = False
scorer = nn.Linear(8, 1)
optimizer = torch.optim.SGD(scorer.parameters(), lr=0.1)

for step in range(10):
    log_probs = scorer(candidates[step]).squeeze(-1).log_softmax(dim=-1)
    kept = log_probs.masked_fill(~correct[step], -torch.inf)
    marginal = kept.logsumexp(dim=-1)  # origin: step 4 forward
    loss = -marginal.mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
