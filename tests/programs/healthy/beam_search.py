"""Unused beams start at -Inf and repeated tokens are banned with -Inf; topk drops them all."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Embedding(12, 8), nn.Tanh(), nn.Linear(8, 12)).eval()
beams = torch.zeros(3, 1, dtype=torch.long)
scores = torch.tensor([0.0, -torch.inf, -torch.inf])

with torch.no_grad():
    for _ in range(7):
        log_probs = model(beams[:, -1]).log_softmax(dim=-1)
        log_probs.scatter_(1, beams, -torch.inf)
        scores, best = (scores[:, None] + log_probs).flatten().topk(3)
        beams = torch.cat([beams[best // 12], (best % 12)[:, None]], dim=1)

print(beams[0].tolist(), scores[0].item())
# steps: 7
