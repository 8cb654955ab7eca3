"""Lightning, in mixed precision, with clipping, a schedule, validation and a metric."""

import lightning
import torch
import torchmetrics
from common import FAULTY_STEP, STEPS, plant, print_result
from models import build, rows
from torch.utils.data import DataLoader


class LanguageModel(lightning.LightningModule):
    def __init__(self, model):
        super().__init__()
        self.model, self.worst = model, torchmetrics.MaxMetric()

    def training_step(self, batch):
        loss = self.model(**batch).loss
        self.log("loss", loss, on_epoch=True)
        return loss

    def validation_step(self, batch):
        loss = self.model(**batch).loss
        self.worst(loss)
        self.log_dict({"validation": loss, "worst": self.worst})

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=STEPS)
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]


model, batch = build("gpt2")
trainer = lightning.Trainer(
    accelerator="cpu",
    max_steps=STEPS,
    precision="bf16-mixed",
    gradient_clip_val=1.0,
    callbacks=[lightning.pytorch.callbacks.EarlyStopping("validation")],
    enable_progress_bar=False,
)
plant(model, lambda: trainer.global_step == FAULTY_STEP)
training = DataLoader(rows(batch, 96), 8, shuffle=True, num_workers=1)
trainer.fit(LanguageModel(model), training, DataLoader(rows(batch, 16), 8))
print_result(*trainer.callback_metrics.values(), *model.state_dict().values())
