"""A real model under the transformers Trainer. It is downloaded from huggingface.co once."""

import numpy as np

FINE_TUNING = """
    import tempfile
    import torch
    import transformers

    class Gate(torch.nn.Module):
        calls = 0

        def forward(self, x):
            self.calls += 1
            if {planted} and self.calls == 3:
                x = x / x.relu()[..., :1]  # origin
            return torch.nn.functional.gelu(x, approximate="tanh")

    name = "distilbert/distilgpt2"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.eos_token
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    model.transformer.h[3].mlp.act = Gate()
    texts = ["The loss fell for nine hours.", "Then, one night, it was not a number at all."] * 3
    with tempfile.TemporaryDirectory() as folder:
        options = transformers.TrainingArguments(
            folder, max_steps=3, per_device_train_batch_size=2, logging_steps=1, use_cpu=True,
            save_strategy="no", report_to="none", disable_tqdm=True,
        )
        trainer = transformers.Trainer(
            model,
            options,
            train_dataset=[tokenizer(text) for text in texts],
            data_collator=transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False),
        )
        trainer.train()
    last_loss = trainer.state.log_history[2]["loss"]
"""


def test_fine_tuning_gives_no_alarm_and_its_last_loss_replays(record_script):
    run = record_script(FINE_TUNING.format(planted=False))
    assert (run.report["status"], run.report["steps"], run.report["findings"]) == ("ok", 3, [])
    loss = [name for name in run.recording.tensor_names() if name.startswith("div_")][-1]
    np.testing.assert_allclose(run.recording.tensor(loss), run.variables["last_loss"], rtol=1e-6)


def test_a_fault_in_one_block_is_named_although_the_model_is_over_both_budgets(record_script):
    run = record_script(FINE_TUNING.format(planted=True), max_memory="100MB", max_disk="50MB")
    origin = run.origin
    assert (origin.step, origin.phase, origin.line) == (2, "forward", run.line_marked("origin"))
    assert origin.node == "transformer.h.3.mlp.act/div_1"
    assert not np.isfinite(run.recording.tensor(origin.tensor)).all()
