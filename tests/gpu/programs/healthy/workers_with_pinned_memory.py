"""Workers are forked anew in each epoch, while batches of a side stream are kept."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
data = TensorDataset(torch.randn(32, 8), torch.randn(32, 1))
loader = DataLoader(data, batch_size=8, num_workers=2, pin_memory=True)
model = nn.Linear(8, 1).cuda()
optimizer = torch.optim.Adam(model.parameters())
side = torch.cuda.Stream()

for _ in range(2):
    for batch in loader:
        with torch.cuda.stream(side):
            x, y = (part.to("cuda", non_blocking=True) for part in batch)
        torch.cuda.current_stream().wait_stream(side)
        x.record_stream(torch.cuda.current_stream())
        y.record_stream(torch.cuda.current_stream())
        loss = F.mse_loss(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
# steps: 8
