import pytest

from tdbg.commands.views import Phrase
from tdbg.errors import UsageError
from tdbg.ui.layout import Document
from tdbg.ui.text import Page

HEALTHY = """
    import torch
    torch.manual_seed(0)

    class Block(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.linear = torch.nn.Linear(4, 4)

        def forward(self, x):
            scores = self.linear(x)  # scores
            masked = scores.masked_fill(torch.eye(4, dtype=torch.bool), float("-inf"))  # mask
            return x + masked.softmax(-1)  # residual

    model = torch.nn.Sequential(Block(), Block())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    data, losses, norms = torch.randn(40, 4), [], []
    for step in range(6):
        out = model(data[4 * step : 4 * step + 4])
        top, where = out.max(dim=1)  # two outputs
        loss = top.square().mean()  # loss
        optimizer.zero_grad()
        loss.backward()
        losses.append(loss.item())
        norms.append(sum(sum(g * g for g in p.grad.flatten().tolist()) for p in model.parameters()))
        optimizer.step()
"""


@pytest.fixture
def healthy(record_script):
    """Six steps of two blocks, each with a mask and a residual connection."""
    return record_script(HEALTHY)


@pytest.fixture
def links_of():
    """The links in a command's output on a wide screen, as {text: command}."""

    def links(run, line):
        lines = Document(run.shell.run(line).parts, Page(400))
        found: list[Phrase] = [phrase for each in lines for phrase in each if phrase.command]
        return {phrase.text: phrase.command for phrase in reversed(found)}

    return links


@pytest.fixture
def error_of():
    def error(run, line):
        with pytest.raises(UsageError) as raised:
            run.shell.run(line)
        return str(raised.value)

    return error
