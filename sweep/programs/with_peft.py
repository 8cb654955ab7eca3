"""PEFT trains DoRA adapters on a frozen model in bfloat16, and merges them."""

import peft
import torch
from common import FAULTY_STEP, STEPS, plant, print_result
from models import build

base, batch = build("llama", dtype=torch.bfloat16)
plant(base, lambda: step == FAULTY_STEP)
config = peft.LoraConfig(
    task_type="CAUSAL_LM", target_modules=["q_proj", "v_proj"], lora_dropout=0.1, use_dora=True
)
model = peft.get_peft_model(base, config).train()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
losses = []
for step in range(STEPS):  # noqa: B007, since the fault reads it
    loss = model(**batch()).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    losses.append(loss.detach())
print_result(*losses, *model.merge_and_unload().state_dict().values())
