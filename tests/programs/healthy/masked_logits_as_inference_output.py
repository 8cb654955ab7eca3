"""A served policy returns log-probabilities that are -Inf for illegal moves, on purpose."""

import torch
from torch import nn

torch.manual_seed(0)
boards = torch.randn(6, 4, 9)
occupied = torch.rand(6, 4, 9) < 0.5
occupied[..., 0] = False


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(9, 16), nn.Tanh(), nn.Linear(16, 9))

    def forward(self, board, illegal):
        logits = self.body(board).masked_fill(illegal, -torch.inf)
        return (logits / 0.7).log_softmax(dim=-1)


policy = Policy().eval()
with torch.inference_mode():
    for board, illegal in zip(boards, occupied, strict=True):
        print(policy(board, illegal).argmax(dim=-1).tolist())
# steps: 6
