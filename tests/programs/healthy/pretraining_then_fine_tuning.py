"""Two loops with different optimizers run one after the other, so they do not take turns."""

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
features = torch.randn(32, 6)
labels = (features[:, 0] > 0).long()
encoder = nn.Sequential(nn.Linear(6, 4), nn.Tanh())
decoder, classifier = nn.Linear(4, 6), nn.Linear(4, 2)

optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], lr=1e-2)
for _ in range(6):
    loss = F.mse_loss(decoder(encoder(features)), features)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

optimizer = torch.optim.SGD([*encoder.parameters(), *classifier.parameters()], lr=0.1)
for _ in range(5):
    loss = F.cross_entropy(classifier(encoder(features)), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
# steps: 11
