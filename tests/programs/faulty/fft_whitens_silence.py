"""Whitening divides a complex spectrum by its magnitude, which is zero for a muted channel."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
signals = torch.randn(10, 4, 16)
signals[3, 2] = 0
delays = torch.randint(4, (10, 4))
response = nn.Parameter(torch.randn(9, dtype=torch.complex64))
head = nn.Linear(16, 4)
optimizer = torch.optim.Adam([response, *head.parameters()], lr=1e-2)

for step in range(10):
    spectrum = torch.fft.rfft(signals[step]) * response
    whitened = spectrum / spectrum.abs()  # origin: step 3 forward
    logits = head(torch.fft.irfft(whitened))
    loss = F.cross_entropy(logits, delays[step])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
