"""Series are padded with NaN, and a boolean index drops the padding before the model sees it."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pad_sequence

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 1))
optimizer = torch.optim.Adam(model.parameters(), lr=1e-2)

for _ in range(10):
    series = [torch.randn(length, 3) for length in (3, 7, 5)]
    padded = pad_sequence(series, batch_first=True, padding_value=torch.nan)
    scaled = (padded - padded.nanmean(dim=1, keepdim=True)) / 2
    targets = scaled.sum(dim=-1, keepdim=True)
    present = ~padded[..., 0].isnan()
    loss = F.mse_loss(model(scaled[present]), targets[present])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# steps: 10
