"""`Trainer`, with accumulation, checkpointed activations, a warm-up, evaluation and saving."""

import torch
from common import FAULTY_STEP, STEPS, plant, print_result
from models import build, rows
from transformers import Trainer, TrainingArguments

model, batch = build("llama")
arguments = TrainingArguments(
    "output",
    max_steps=STEPS,
    learning_rate=1e-3,
    warmup_steps=4,
    gradient_accumulation_steps=2,
    activation_checkpointing=True,
    eval_strategy="steps",
    eval_steps=12,
    save_steps=12,
    logging_steps=4,
    load_best_model_at_end=True,
    use_cpu=True,
    disable_tqdm=True,
    report_to=[],
)
trainer = Trainer(model, arguments, train_dataset=rows(batch, 160), eval_dataset=rows(batch, 16))
plant(model, lambda: trainer.state.global_step == FAULTY_STEP)
print_result(torch.tensor(trainer.train().training_loss), *model.state_dict().values())
