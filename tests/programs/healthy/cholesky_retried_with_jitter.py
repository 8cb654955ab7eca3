"""A covariance with a zero row makes Cholesky raise; the program catches that and adds jitter."""

import torch
from torch import nn

torch.manual_seed(0)
samples = torch.randn(8, 32, 3)
active = torch.ones(8, 3)
active[2::3, 1] = 0
mixing = nn.Parameter(torch.eye(3) * 2)
optimizer = torch.optim.Adam([mixing], lr=0.02)

for step in range(8):
    root = mixing * active[step, :, None]
    covariance = root @ root.T
    try:
        factor = torch.linalg.cholesky(covariance)
    except torch.linalg.LinAlgError:
        factor = torch.linalg.cholesky(covariance + 1e-2 * torch.eye(3))
    observed = (samples[step] * active[step]).T
    whitened = torch.linalg.solve_triangular(factor, observed, upper=False)
    loss = 0.5 * whitened.square().sum(dim=0).mean() + factor.diagonal().log().sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# steps: 8
