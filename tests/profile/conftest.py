"""A real recording, with made-up times in place of its own."""

import numpy as np
import pytest

from tdbg.model import times
from tdbg.model.op import Kind
from tdbg.recording import blocks

SOURCE = """
    import torch
    from torch import nn
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Sequential(nn.Linear(4, 8), nn.Tanh())
            self.head = nn.Linear(8, 1)
        def forward(self, x):
            h = self.body(x)  # body <b>
            return self.head(h)  # head
    model = Net()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(5):
        loss = model(torch.ones(2, 4)).sum()  # loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()  # update
"""
MICROSECONDS = {"addmm": 1000, "mm": 500, "tanh": 100}  # and 10 for any other op, after a lead of 2


@pytest.fixture
def rewrite():
    def change(run, new_block):
        for path in run.folder.rglob("ops-*.seg"):
            blocks.write(path, [new_block(block) for block in blocks.read(path)])
        run.__dict__.pop("shell", None)

    return change


@pytest.fixture
def made_up(record_script, rewrite):
    """In step 2, all takes a hundred times as long."""

    def with_times(packed):
        rows = [
            (np.nan, np.nan) if node.kind is Kind.LEAF else (2, MICROSECONDS.get(node.op, 10))
            for node in blocks.unpack(packed, packed.step).nodes
        ]
        pairs = np.array(rows, times.FLOAT).ravel() * 1000 * (100 if packed.step == 2 else 1)
        sections = [*packed.sections[:6], times.pack(pairs, {}), *packed.sections[7:]]
        return packed._replace(sections=sections)

    run = record_script(SOURCE, engine="native")
    rewrite(run, with_times)
    return run
