"""A negative dose has no logarithm; LBFGS meets it in its closure, which runs many times a step."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
doses = torch.rand(8, 32, 2) + 0.5
responses = doses.log() @ torch.tensor([[2.0], [-1.0]]) + 0.3 * torch.randn(8, 32, 1)
doses[4, 10, 0] = -1
model = nn.Linear(2, 1)
optimizer = torch.optim.LBFGS(model.parameters(), lr=0.5, max_iter=3)

for step in range(8):

    def closure(dose=doses[step], response=responses[step]):
        optimizer.zero_grad()
        log_dose = dose.log()  # origin: step 4 forward
        loss = F.mse_loss(model(log_dose), response)
        loss.backward()
        return loss

    optimizer.step(closure)
