"""A batch with no annotated token has every target ignored, so the mean loss is 0/0."""

import torch
from torch import nn

torch.manual_seed(0)
tokens = torch.randint(20, (10, 4, 6))
tags = tokens % 3
tags[:, :, 4:] = -100
tags[6] = -100
model = nn.Sequential(nn.Embedding(20, 8), nn.Linear(8, 3))
criterion = nn.CrossEntropyLoss()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)

for step in range(10):
    logits = model(tokens[step]).flatten(0, 1)
    loss = criterion(logits, tags[step].flatten())  # origin: step 6 forward
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
