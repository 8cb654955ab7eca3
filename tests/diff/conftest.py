"""One seeded script, and runs of it with edits."""

import functools
import itertools
import runpy
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch

import tdbg

SCRIPT = """\
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
rng = np.random.default_rng(0)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(8, 16)
        self.gate = nn.Linear(8, 16)
        self.norm = nn.BatchNorm1d(16)
        self.head = nn.Linear(16, 4)

    def forward(self, x):
        h = self.first(x)
        g = self.gate(x).sigmoid()
        h = F.leaky_relu(self.norm(h), 0.1) * g
        h = F.dropout(h, 0.2, self.training)
        return self.head(h * 2)


model = Net()
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
for step in range(6):
    batch = rng.normal(size=(32, 8)).astype("float32")
    x = torch.from_numpy(batch)
    y = model(x)
    loss = y.square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""


@dataclass
class Recorded:
    script: Path
    folder: Path

    def line(self, text):
        lines = self.script.read_text().splitlines()
        (number,) = [n for n, line in enumerate(lines, 1) if text in line]
        return number


@pytest.fixture(scope="session")
def run(tmp_path_factory, recording_into):
    """Records a script after `edits`, each an old and a new text. Equal calls share a run."""
    home, numbers = tmp_path_factory.mktemp("runs"), itertools.count()

    @functools.cache
    def record(*edits, source=SCRIPT, again=False, **options):
        text, number = textwrap.dedent(source), next(numbers)
        for old, new in edits:
            assert old in text
            text = text.replace(old, new)
        made = Recorded(home / f"train{number}.py", home / f"run{number}")
        made.script.write_text(text)
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # On a busy machine, threads that wait for each other are slow.
        try:
            with recording_into(made.folder, silence="all", **options):
                runpy.run_path(str(made.script), run_name="__main__")
        except tdbg.Harm:
            return made
        finally:
            torch.set_num_threads(threads)
        assert tdbg.open(made.folder).status == "ok"
        return made

    return record


@pytest.fixture
def diff():
    """Gives the JSON, with the printed text on one line as `words`."""

    def compare(a, b, **tolerance):
        view = tdbg.diff(a.folder, b.folder, **tolerance)
        return view.data | {"words": " ".join(str(view).split())}

    return compare
