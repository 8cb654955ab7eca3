"""A ReLU RNN that doubles its state each tick copes with short sequences, but not with 200."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
lengths = [4, 5, 3, 6, 4, 200, 5, 4]
rnn, head = nn.RNN(2, 4, nonlinearity="relu", bias=False), nn.Linear(4, 1)
with torch.no_grad():
    rnn.weight_hh_l0.copy_(2 * torch.eye(4))
    rnn.weight_ih_l0.abs_()
optimizer = torch.optim.Adam([*rnn.parameters(), *head.parameters()], lr=1e-3)

for length in lengths:
    sequence = torch.rand(length, 3, 2)
    _, state = rnn(sequence)  # origin: step 5 forward
    loss = F.l1_loss(head(state[0]), sequence.sum(dim=0)[:, :1])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
