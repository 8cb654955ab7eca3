"""A quantisation observer's finite buffers are reset to +Inf and -Inf at each epoch's start."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.ao.quantization import MinMaxObserver

torch.manual_seed(0)
features = torch.randn(4, 16, 4)
labels = (features[..., 0] > 0).long()
observer = MinMaxObserver()
model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), observer, nn.Linear(8, 2))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for _ in range(3):
    observer.reset_min_max_vals()
    for batch, label in zip(features, labels, strict=True):
        loss = F.cross_entropy(model(batch), label)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(observer.calculate_qparams())
# steps: 12
