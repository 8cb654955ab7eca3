"""The region stays compiled, and is named as a whole."""

import torch
from torch import nn

torch.manual_seed(0)
data = torch.rand(8, 16, 8, device="cuda") + 0.5
data[5, 2, 1] = -1
net = nn.Sequential(nn.Linear(8, 8), nn.GELU(), nn.Dropout(0.1), nn.Linear(8, 1)).cuda()


def run(x):  # origin: step 5 forward
    return net(x.log())


model = torch.compile(run, fullgraph=True)
optimizer = torch.optim.Adam(net.parameters())

for x in data:
    optimizer.zero_grad()
    result = model(x)
    loss = result.square().mean()
    loss.backward()
    optimizer.step()
