import textwrap

import numpy as np
import pytest

_PROGRAM = """\
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
data = torch.rand(48, 40) + 0.5
model = nn.ModuleDict({{"first": nn.Linear(40, 96), "last": nn.Linear(96, 3)}})
model.forward = lambda x: forward(x)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01, {optimizer})

def forward(x):
{body}
    return y

for step in range(3):
    loss = model(data[16 * step : 16 * step + 16]).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""


@pytest.fixture
def train(record_script):
    """Three steps of Adam on the mean square of `y`, which `body` makes from the batch `x`."""

    def run(body, optimizer="", **options):
        body = textwrap.indent(textwrap.dedent(body), "    ")
        return record_script(_PROGRAM.format(body=body, optimizer=optimizer), **options)

    return run


@pytest.fixture
def values_of():
    def values(run, name):
        return np.array(run.shell.run(f"pt -a {name}").data["values"])

    return values
