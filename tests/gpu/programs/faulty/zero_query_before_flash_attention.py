"""A blank token is divided by its own length, and flash attention spreads the NaN."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

torch.manual_seed(0)
data = torch.randn(6, 2, 1, 40, 32, device="cuda")
data[3, 1, 0, 7] = 0
model = nn.Linear(32, 96, bias=False).cuda()
optimizer = torch.optim.Adam(model.parameters())

for x in data:
    q, k, v = model(x).bfloat16().chunk(3, -1)
    q = q / q.norm(dim=-1, keepdim=True)  # origin: step 3 forward
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        loss = F.scaled_dot_product_attention(q, k, v, dropout_p=0.1).float().square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
