"""An unrated row of soft labels is stored as -1, and kl_div takes the logarithm of its target."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
features = torch.randn(10, 8, 6)
soft_labels = features[..., :4].softmax(dim=-1)
soft_labels[:, 0] = torch.tensor([0.0, 1.0, 0.0, 0.0])
soft_labels[3, 5] = -1
student = nn.Linear(6, 4)
optimizer = torch.optim.Adam(student.parameters(), lr=1e-2)

for step in range(10):
    log_probs = student(features[step]).log_softmax(dim=-1)
    terms = F.kl_div(log_probs, soft_labels[step], reduction="none")  # origin: step 3 forward
    loss = terms.sum(dim=-1).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
