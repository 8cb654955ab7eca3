"""Truncation leaves a batch with no answer token, so the loss inside transformers is 0/0."""

import torch
from transformers import GPT2Config, GPT2LMHeadModel

torch.manual_seed(0)
config = GPT2Config(
    vocab_size=32, n_positions=8, n_embd=8, n_layer=1, n_head=2, bos_token_id=0, eos_token_id=0
)
model = GPT2LMHeadModel(config)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)

for prompt_length in [3, 5, 4, 9, 2, 4]:
    tokens = torch.randint(1, 32, (2, 8))
    labels = tokens.clone()
    labels[:, :prompt_length] = -100
    output = model(input_ids=tokens, labels=labels)  # origin: step 3 forward
    optimizer.zero_grad()
    output.loss.backward()
    optimizer.step()
