"""Learn to tell worn bearings from sound ones, from three vibration sensors on a pump."""

import torch
from torch import Tensor, nn

SENSORS = 3
WINDOW = 32
BATCH = 16
STEPS = 20
FULL_SCALE = 4.0


class Standardize(nn.Module):
    """Give each sensor's window zero mean and unit variance."""

    def forward(self, windows: Tensor) -> Tensor:
        centered = windows - windows.mean(dim=-1, keepdim=True)
        spread = windows.std(dim=-1, keepdim=True)
        return centered / spread


class WearDetector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.standardize = Standardize()
        self.filters = nn.Conv1d(SENSORS, 16, kernel_size=5)
        self.head = nn.Linear(16, 2)

    def forward(self, windows: Tensor) -> Tensor:
        features = self.filters(self.standardize(windows)).relu()
        logits: Tensor = self.head(features.mean(dim=-1))
        return logits


def read_sensors(count: int) -> tuple[Tensor, Tensor]:
    """Windows of readings from a pump that is warming up, and whether its bearing is worn."""
    worn = torch.randint(2, (count,))
    frequency = 0.4 + 1.2 * worn.view(-1, 1, 1)
    vibration = torch.sin(frequency * torch.arange(WINDOW))
    noise = 0.1 * torch.randn(count, SENSORS, WINDOW)
    temperature = torch.linspace(0, 1, count).view(-1, 1, 1)
    drift = temperature * torch.tensor([0.5, 1.0, 10.0]).view(1, -1, 1)
    return (vibration + noise + drift).clamp(-FULL_SCALE, FULL_SCALE), worn


def train() -> None:
    torch.manual_seed(0)
    windows, worn = read_sensors(STEPS * BATCH)
    model = WearDetector()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.02)
    for step in range(STEPS):
        batch = slice(step * BATCH, (step + 1) * BATCH)
        loss = nn.functional.cross_entropy(model(windows[batch]), worn[batch])
        print(f"step {step}: loss {loss.item():.4f}", flush=True)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


if __name__ == "__main__":
    train()
