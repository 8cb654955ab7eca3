"""The op at fault runs late, on another stream than the model."""

import torch
from torch import nn

torch.manual_seed(0)
data = torch.rand(6, 64, 32, device="cuda") + 0.5
data[2, 5, 3] = -1
staging = torch.zeros(64, 32, device="cuda")
model = nn.Linear(16, 1).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
main, side = torch.cuda.current_stream(), torch.cuda.Stream()

for x in data:
    staging.fill_(torch.nan)
    side.wait_stream(main)
    with torch.cuda.stream(side):
        torch.cuda._sleep(20_000_000)
        torch.log(x, out=staging)  # origin: step 2 forward
    left = staging[:, :16]
    main.wait_stream(side)
    loss = model(left).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
