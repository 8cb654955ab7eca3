"""Fused attention pads its by-products with Inf, and leaves parts of them unwritten."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

torch.manual_seed(0)
model = nn.Linear(64, 192).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
mask = torch.full((37, 37), -torch.inf, device="cuda").triu(1)
kernels = {
    SDPBackend.FLASH_ATTENTION: {"is_causal": True},
    SDPBackend.EFFICIENT_ATTENTION: {"attn_mask": mask},
    SDPBackend.CUDNN_ATTENTION: {"is_causal": True},
    SDPBackend.MATH: {"attn_mask": mask},
}

for _ in range(4):
    x = torch.randn(2, 37, 64, device="cuda")
    with torch.autocast("cuda", torch.bfloat16):
        for kernel, masking in kernels.items():
            q, k, v = model(x).view(2, 37, 3, 2, 32).permute(2, 0, 3, 1, 4)
            with sdpa_kernel(kernel):
                mixed = F.scaled_dot_product_attention(q, k, v, dropout_p=0.1, **masking)
            x = x + mixed.transpose(1, 2).flatten(2)
    loss = x.square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# steps: 4
