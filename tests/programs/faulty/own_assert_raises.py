"""Two empty boxes have an overlap of 0/0, and the program's own assert stops the run."""

import torch
from torch import nn

torch.manual_seed(0)
sizes = torch.rand(10, 8, 2) + 0.5
anchors = sizes * (0.5 + torch.rand(10, 8, 2))
sizes[4, 6] = anchors[4, 6] = 0
model = nn.Linear(2, 2)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

for step in range(10):
    boxes = anchors[step] * model(anchors[step]).exp()
    shared = torch.minimum(boxes, sizes[step]).prod(dim=1)
    union = boxes.prod(dim=1) + sizes[step].prod(dim=1) - shared
    overlap = shared / union  # origin: step 4 forward
    assert overlap.isfinite().all(), "bad overlap"
    loss = 1 - overlap.mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
