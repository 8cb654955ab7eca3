"""The kernel's own padding with Inf must not take the blame for a later op's gradient."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

torch.manual_seed(0)
model = nn.Linear(32, 96).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

for step in range(6):
    q, k, v = model(torch.randn(2, 1, 37, 32, device="cuda")).chunk(3, -1)
    with sdpa_kernel(SDPBackend.EFFICIENT_ATTENTION):
        mixed = F.scaled_dot_product_attention(q, k, v)
    energy = (mixed * (step != 4)).square().sum(-1)
    loss = energy.sqrt().mean()  # origin: step 4 backward
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
