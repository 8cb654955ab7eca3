"""Trains the model of the given family in a plain loop, with an evaluation now and then."""

import sys

import torch
from common import FAULTY_STEP, STEPS, plant, print_result
from models import build

model, batch = build(sys.argv[1])
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
plant(model, lambda: step == FAULTY_STEP)
losses = []
for step in range(STEPS):
    loss = model.train()(**batch()).loss
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    losses.append(loss.detach())
    if step % 12 == 11:
        with torch.no_grad():
            losses.append(model.eval()(**batch()).loss)
print_result(*losses, *model.state_dict().values())
