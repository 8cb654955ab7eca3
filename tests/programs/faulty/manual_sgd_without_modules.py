"""With plain tensors and no optimizer, an outlier saturates the sigmoid and log(0) is -Inf."""

import torch

torch.manual_seed(0)
features = torch.randn(12, 16, 3)
labels = (features.sum(dim=-1) > 0).float()
features[7, 0] = 1000
labels[7, 0] = 0
weight = torch.full((3,), 0.1, requires_grad=True)

for step in range(12):
    probs = torch.sigmoid(features[step] @ weight)
    likelihood = torch.where(labels[step] == 1, probs, 1 - probs)
    log_likelihood = likelihood.log()  # origin: step 7 forward
    loss = -log_likelihood.mean()
    loss.backward()
    with torch.no_grad():
        weight -= 0.1 * weight.grad
    weight.grad.zero_()
