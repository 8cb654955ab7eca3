"""A background thread scales a silent clip by its peak, 0/0, some steps before it is used."""

import queue
import threading

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
clips = torch.randn(12, 8, 6)
clips[8, 3] = 0
labels = torch.randint(3, (12, 8))
ready = queue.Queue(maxsize=3)


def prefetch():
    for clip, label in zip(clips, labels, strict=True):
        peak = clip.abs().amax(dim=1, keepdim=True)
        scaled = clip / peak  # origin: step 8 input
        ready.put((scaled, label))


model = nn.Linear(6, 3)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
threading.Thread(target=prefetch, daemon=True).start()

for _ in range(12):
    batch, label = ready.get()
    loss = F.cross_entropy(model(batch), label)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
