"""Two sites coincide, so a sinc kernel holds 0/0 off its diagonal and Cholesky raises."""

import torch
from torch import nn

torch.manual_seed(0)
sites = torch.arange(6.0) + 0.3 * torch.rand(8, 6)
sites[5, 2] = sites[5, 1]
values = sites.sin()[..., None]
log_amplitude = nn.Parameter(torch.zeros(()))
optimizer = torch.optim.Adam([log_amplitude], lr=0.05)
eye = torch.eye(6)

for step in range(8):
    gaps = sites[step, :, None] - sites[step] + eye
    kernel = gaps.sin() / gaps  # origin: step 5 forward
    covariance = log_amplitude.exp() * (kernel * (1 - eye) + 1.5 * eye)
    factor = torch.linalg.cholesky(covariance)
    whitened = torch.linalg.solve_triangular(factor, values[step], upper=False)
    loss = 0.5 * whitened.square().sum() + factor.diagonal().log().sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
