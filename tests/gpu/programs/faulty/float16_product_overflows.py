"""One large reading overflows a float16 product, and the scaler cannot excuse a loss."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
data = torch.randn(8, 16, 32, device="cuda")
data[5, 3] *= 3000
model = nn.Linear(32, 32).cuda()
optimizer = torch.optim.AdamW(model.parameters(), fused=True)
scaler = torch.amp.GradScaler()

for x in data:
    with torch.autocast("cuda", torch.float16):
        features = model(x)
        scores = features @ features.T  # origin: step 5 forward
        loss = F.cross_entropy(scores, torch.arange(16, device="cuda"))
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
