"""The pinned buffer holds NaN until each copy arrives, and nothing reads it before then."""

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Linear(64, 64).cuda().eval()
staging = torch.empty(32, 64).pin_memory()

with torch.no_grad():
    for _ in range(5):
        staging.numpy()[:] = float("nan")
        result = model(torch.randn(32, 64, device="cuda"))
        torch.cuda._sleep(20_000_000)
        staging.copy_(result, non_blocking=True)
        torch.cuda.synchronize()
        total = staging.sum()
# steps: 5
