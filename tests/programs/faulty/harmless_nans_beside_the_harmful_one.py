"""Three ops make NaN; one is cleaned, one is only logged, and the third reaches the loss."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
sales, visits = torch.rand(10, 8, 3), torch.rand(10, 8, 3) + 0.5
sales[:, 0] = visits[:, 0] = 0
growth = torch.rand(10, 8, 3) - 0.5
growth[6, 4, 1] = -1.5
model = nn.Linear(6, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)

for step in range(10):
    conversion = sales[step] / visits[step]
    log_growth = growth[step].log1p()  # origin: step 6 forward|input
    volatility = growth[step].sqrt()
    features = torch.cat([conversion.nan_to_num(), log_growth], dim=1)
    loss = F.mse_loss(model(features), sales[step, :, :1])
    print(f"volatility {volatility.nanmean():.3f}")
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
