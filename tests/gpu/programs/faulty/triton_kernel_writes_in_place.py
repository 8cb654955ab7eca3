"""The user's own kernel spoils a tensor that an op had filled."""

import torch
import triton
import triton.language as tl
from torch import nn

torch.manual_seed(0)


@triton.jit
def logarithm(source, target, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + at, tl.log(tl.load(source + at, at < count)), at < count)


data = torch.rand(6, 16, 8, device="cuda") + 0.5
data[3, 2, 1] = -1
model = nn.Linear(8, 1).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

for x in data:
    logs = x * 2
    logarithm[(1,)](logs, logs, x.numel(), 128)  # origin: step 3 forward
    loss = model(logs).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
