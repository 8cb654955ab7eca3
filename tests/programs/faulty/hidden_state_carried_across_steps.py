"""A stream's state is reset and then rescaled as 0/0; the next chunk's loss is NaN."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
chunks = torch.randn(10, 5, 4, 3)
ended = torch.zeros(10, 4, 1)
ended[6, 2] = 1
gru, head = nn.GRU(3, 8), nn.Linear(8, 3)
optimizer = torch.optim.Adam([*gru.parameters(), *head.parameters()], lr=1e-2)
state = torch.zeros(1, 4, 8)

for step in range(10):
    outputs, state = gru(chunks[step, :-1], state)
    state = state.detach() * (1 - ended[step])
    state = state / state.norm(dim=-1, keepdim=True)  # origin: step 6 forward
    loss = F.mse_loss(head(outputs), chunks[step, 1:])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
