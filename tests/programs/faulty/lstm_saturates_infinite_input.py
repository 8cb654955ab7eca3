"""The log of a zero volume is -Inf; the LSTM's gates hide it from the loss, not from gradients."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
volumes = torch.rand(10, 4, 6, 2) + 0.5
volumes[8, 1, 3, 0] = 0
targets = volumes[:, :, -1]
lstm, head = nn.LSTM(2, 8, batch_first=True), nn.Linear(8, 2)
optimizer = torch.optim.Adam([*lstm.parameters(), *head.parameters()], lr=1e-2)

for step in range(10):
    log_volumes = volumes[step].log()  # origin: step 8 forward|input
    outputs, _ = lstm(log_volumes)
    loss = F.mse_loss(head(outputs[:, -1]), targets[step])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
