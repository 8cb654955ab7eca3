"""The scale starts far too high, so the first gradients overflow by design."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(32, 64), nn.GELU(), nn.Dropout(0.2), nn.Linear(64, 4)).cuda()
optimizer = torch.optim.AdamW(model.parameters(), foreach=True)
scaler = torch.amp.GradScaler(init_scale=2.0**24)

for _ in range(12):
    x, labels = torch.randn(16, 32, device="cuda"), torch.randint(4, (16,), device="cuda")
    with torch.autocast("cuda", torch.float16):
        loss = F.cross_entropy(model(x), labels)
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    scaler.step(optimizer)
    scaler.update()
assert scaler.get_scale() < 2.0**24
# steps: 12
