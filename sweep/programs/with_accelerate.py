"""Accelerate, in mixed precision, with accumulation and clipping."""

import torch
from accelerate import Accelerator
from common import FAULTY_STEP, STEPS, plant, print_result
from models import BATCH, build, rows
from torch.utils.data import DataLoader

accelerator = Accelerator(cpu=True, mixed_precision="bf16", gradient_accumulation_steps=2)
model, batch = build("bart")
plant(model, lambda: turn // 2 == FAULTY_STEP)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
loader = DataLoader(rows(batch, 2 * STEPS * BATCH), BATCH, shuffle=True)
model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
losses = []
for turn, inputs in enumerate(loader):  # noqa: B007, since the fault reads it
    with accelerator.accumulate(model):
        loss = model(**inputs).loss
        accelerator.backward(loss)
        if accelerator.sync_gradients:
            accelerator.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    losses.append(accelerator.gather(loss.detach()))
print_result(*losses, *model.state_dict().values())
