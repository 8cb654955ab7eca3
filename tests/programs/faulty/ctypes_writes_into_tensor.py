"""A frame of 0xFF bytes, which read as NaN, is copied straight into a reused tensor's memory."""

import ctypes

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
rng = np.random.default_rng(0)
frames = [rng.normal(size=(8, 4)).astype("float32").tobytes() for _ in range(10)]
frames[7] = b"\xff" * 128
staging = torch.zeros(8, 4)
model = nn.Sequential(nn.Linear(4, 2), nn.Linear(2, 4))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)

for frame in frames:
    ctypes.memmove(staging.data_ptr(), frame, len(frame))  # origin: step 7 forward|input
    loss = F.mse_loss(model(staging), staging)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
