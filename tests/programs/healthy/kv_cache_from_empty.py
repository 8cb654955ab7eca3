"""A cache buffer from torch.empty is full of NaN, but decoding reads only the written rows."""

import torch
from torch import nn

torch.manual_seed(0)
torch.use_deterministic_algorithms(True)


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.qkv, self.head = nn.Embedding(12, 8), nn.Linear(8, 24), nn.Linear(8, 12)
        self.register_buffer("cache", torch.empty(2, 16, 8))

    def forward(self, token, position):
        query, key, value = self.qkv(self.embed(token)).chunk(3)
        self.cache[0, position] = key
        self.cache[1, position] = value
        keys, values = self.cache[:, : position + 1]
        return self.head((keys @ query).softmax(dim=0) @ values)


decoder = Decoder().eval()
token = torch.tensor(1)
with torch.no_grad():
    for position in range(9):
        token = decoder(token, position).argmax()
# steps: 9
