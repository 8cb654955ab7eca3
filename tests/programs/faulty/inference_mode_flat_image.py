"""Under inference_mode, a flat image has no contrast, so standardising it is 0/0."""

import torch
from torch import nn

torch.manual_seed(0)
images = torch.rand(6, 2, 1, 8, 8)
images[3, 1] = 0


class Detector(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(1, 4, 3), nn.GELU(), nn.Flatten(), nn.Linear(144, 2))

    def forward(self, image):
        spread, mean = torch.std_mean(image, dim=(2, 3), keepdim=True)
        standard = (image - mean) / spread  # origin: step 3 forward
        return self.body(standard)


model = Detector().eval()
with torch.inference_mode():
    scores = [model(batch) for batch in images]
print(torch.cat(scores).mean().item())
