"""Channels last, with an evaluation at the end."""

import torch
from torch import nn

torch.manual_seed(0)
torch.backends.cudnn.deterministic = True
images = torch.rand(6, 8, 3, 16, 16, device="cuda") + 0.1
model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Conv2d(8, 4, 3))
model.to("cuda", memory_format=torch.channels_last)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)

for x in images:
    x = x.log()
    with torch.autocast("cuda", torch.bfloat16):
        loss = model(x).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
with torch.no_grad():
    scores = model.eval()(images[0])
# steps: 6
