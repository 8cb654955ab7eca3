"""The weights are views of one buffer, and the dropout's state is cuDNN's own."""

import torch
from torch import nn

torch.manual_seed(0)
series = torch.rand(6, 12, 4, 8, device="cuda") + 0.1
model = nn.LSTM(8, 16, num_layers=2, dropout=0.2).cuda()
optimizer = torch.optim.Adam(model.parameters())

for x in series:
    x = x.sqrt()
    loss = model(x)[0].square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# steps: 6
