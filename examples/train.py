"""A small, healthy training run. The manual uses it wherever it says `train.py`."""

import argparse

import torch
import torch.nn.functional as F
from torch import nn


class Classifier(nn.Module):
    def __init__(self, slope):
        super().__init__()
        self.slope = slope
        self.encoder = nn.Linear(8, 16)
        self.head = nn.Linear(16, 2)

    def forward(self, x):
        return self.head(F.leaky_relu(self.encoder(x), self.slope))


def train(lr=0.1, slope=0.1):
    torch.manual_seed(0)
    model = Classifier(slope)
    optimizer = torch.optim.SGD(model.parameters(), lr=lr)
    for _ in range(12):
        x = torch.randn(32, 8)
        loss = F.cross_entropy(model(x), (x.sum(dim=1) > 0).long())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lr", type=float, default=0.1)
    parser.add_argument("--slope", type=float, default=0.1)
    train(**vars(parser.parse_args()))
