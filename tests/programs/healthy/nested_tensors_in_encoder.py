"""With a padding mask, TransformerEncoder's fast path runs on nested tensors that have no shape."""

import torch
from torch import nn

torch.manual_seed(0)
layer = nn.TransformerEncoderLayer(8, 2, dim_feedforward=16, activation="gelu", batch_first=True)
encoder = nn.TransformerEncoder(layer, num_layers=2).eval()
sentences = torch.randn(5, 3, 6, 8)
padding = torch.arange(6) >= torch.tensor([[6], [2], [4]])

with torch.no_grad():
    for batch in sentences:
        encoded = encoder(batch, src_key_padding_mask=padding)
        print(encoded[:, 0, 0].tolist())
# steps: 5
