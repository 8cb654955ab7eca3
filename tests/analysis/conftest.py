import textwrap

import pytest

_PROGRAM = """\
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
data = torch.rand(32, 4) + 0.5
model = nn.Linear(4, 3)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
{setup}
for step in range(4):
    x = data[8 * step : 8 * step + 8]
    h = model(x)
{body}
    optimizer.zero_grad()
    (y.sum() + h.sum()).backward()
    optimizer.step()
"""


@pytest.fixture
def train(record_script):
    """Records four steps on batches `x` of 8 rows of `data`. `body` makes `y` from `x` or `h`."""

    def run(body, setup="", **options):
        body = textwrap.indent(textwrap.dedent(body), "    ")
        return record_script(_PROGRAM.format(body=body, setup=textwrap.dedent(setup)), **options)

    return run
