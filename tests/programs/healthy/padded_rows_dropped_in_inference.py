"""Attention gives NaN for a padded query, and the program takes only the other rows."""

import torch
from torch import nn

torch.manual_seed(0)
attention = nn.MultiheadAttention(8, 2, batch_first=True)
valid = torch.tensor([True, True, True, False])

with torch.no_grad():
    for x in torch.randn(3, 2, 4, 8):
        attended, _ = attention(x, x, x, attn_mask=~(valid[:, None] & valid))
        print(attended[:, valid].mean().item())
# steps: 3
