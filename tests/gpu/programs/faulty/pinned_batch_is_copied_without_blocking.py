"""The NaN is made on the host, and reaches the device through pinned memory."""

import torch
from torch import nn

torch.manual_seed(0)
counts = torch.rand(6, 16, 4) + 0.5
counts[4, 3, 1] = -1
model = nn.Linear(4, 1).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

for batch in counts:
    batch = batch.log()  # origin: step 4 forward|input
    batch = batch.pin_memory()
    loss = model(batch.to("cuda", non_blocking=True)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
