"""A default device puts a frame of its own on top of each call, the scaler's too."""

import torch

torch.manual_seed(0)
with torch.device(torch.get_default_device()):
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    scaler = torch.amp.GradScaler(model.weight.device.type, init_scale=1e38)
    for _ in range(4):
        optimizer.zero_grad()
        scaler.scale(model(torch.randn(8, 4)).square().mean() + 10).backward()
        scaler.step(optimizer)
        scaler.update()
# steps: 4
