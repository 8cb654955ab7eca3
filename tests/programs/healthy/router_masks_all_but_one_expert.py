"""A router keeps only the scores that nearly tie with the best, so its mask makes it one-hot."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
router, other_router = nn.Linear(8, 6), nn.Linear(8, 6)
experts, head = nn.Linear(8, 6 * 8), nn.Linear(8, 3)
model = nn.ModuleList([router, other_router, experts, head])
optimizer = torch.optim.Adam(model.parameters(), lr=0.003)


def is_far_from_best(scores):
    return scores < scores.amax(1, keepdim=True) - 0.002


for _ in range(14):
    x = 0.5 * torch.randn(32, 8)
    scores, other_scores = router(x), other_router(x)
    gates = scores.masked_fill(is_far_from_best(scores), -torch.inf).softmax(1)
    gates = gates + (other_scores + is_far_from_best(other_scores) * -1e9).softmax(1)
    mixed = (gates[..., None] * experts(x).view(32, 6, 8)).sum(1)
    loss = F.cross_entropy(head(mixed), x[:, :3].argmax(1)) + 0.01 * (scores + other_scores).std()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# steps: 14
