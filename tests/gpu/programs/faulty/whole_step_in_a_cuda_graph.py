"""After three steps of warm-up, the program only replays a graph."""

import torch
from torch import nn

torch.manual_seed(0)
data = torch.rand(8, 16, 8, device="cuda") + 0.5
data[4, 2, 1] = -1
static = data[0].clone()
model = nn.Sequential(nn.Linear(8, 8), nn.Dropout(0.1), nn.Linear(8, 1)).cuda()
optimizer = torch.optim.Adam(model.parameters(), capturable=True)


def train():
    loss = model(static.log()).square().mean()
    loss.backward()
    optimizer.step()
    return loss


side = torch.cuda.Stream()
side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side):
    for _ in range(3):
        optimizer.zero_grad()
        train()
torch.cuda.current_stream().wait_stream(side)

graph = torch.cuda.CUDAGraph()
optimizer.zero_grad()
with torch.cuda.graph(graph):
    loss = train()

for x in data:
    static.copy_(x)
    graph.replay()  # origin: step 7 forward|optimizer
