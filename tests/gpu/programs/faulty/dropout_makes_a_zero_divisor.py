"""Only the generator's state on the device says which elements were dropped."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Linear(64, 64).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

for step in range(6):
    rates = F.dropout(model(torch.randn(32, 64, device="cuda")).exp(), 0.01, step >= 3)
    loss = (1 / rates).mean()  # origin: step 3 forward
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
