"""Under bfloat16 autocast a confident sigmoid is exactly 1, so log(1 - p) is -Inf."""

import torch
from torch import nn

torch.manual_seed(0)
features = torch.randn(10, 16, 4)
labels = (features[..., :1] > 0).float()
prior_logits = torch.zeros(10, 16, 1)
prior_logits[6, 2] = 11
model = nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)

for step in range(10):
    with torch.autocast("cpu", dtype=torch.bfloat16):
        logits = model(features[step])
        probs = torch.sigmoid(logits + prior_logits[step].to(logits.dtype))
        log_yes = probs.log()
        log_no = (1 - probs).log()  # origin: step 6 forward
        loss = -(labels[step] * log_yes + (1 - labels[step]) * log_no).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
