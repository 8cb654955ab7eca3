"""Steps of a million ops, and weights that exceed `--max-memory`. It needs Linux.

Each program has one planted fault, and is run plainly and under `tdbg run`.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from pathlib import Path

from endurance import PRELUDE, recorded, watch

import tdbg

# A recurrence with its fault in the middle. A turn is two ops forward, and two backward.
_LONG_STEP = """\
model = nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
x = model(torch.randn(2, 4))
for turn in range({ops} // 4):
    x = (x * 1.01).tanh()
    if turn == {ops} // 8:
        x = (x - 2).log()  # origin
x.sum().backward()
optimizer.step()
print(peak())
"""

# Its fault shows only in backward, near the end of that. A turn is 25 ops in all.
_RNN = """\
cell = nn.RNNCell(4, 8)
optimizer = torch.optim.Adam(cell.parameters())
state = torch.zeros(2, 8)
for turn, x in enumerate(torch.randn({ops} // 25, 2, 4)):
    state = cell(x, state)
    if turn == {ops} // 100:
        state = state + (state * 0).sqrt()  # origin
state.sum().backward()
optimizer.step()
print(peak())
"""

# One call of a model that never trains, with its fault early. A turn is 9 ops.
_GENERATING = """\
class Writer(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.head = nn.RNNCell(8, 8), nn.Linear(8, 8)

    def forward(self, x, state):
        for turn in range({ops} // 9):
            state = self.cell(x, state)
            if turn == {ops} // 80:
                state = (state - 2).log()  # origin
            x = self.head(state).softmax(-1)
        return x

with torch.no_grad():
    Writer()(torch.randn(2, 8), torch.zeros(2, 8))
print(peak())
"""

_LARGE_MODEL = """\
model = nn.Sequential(*(nn.Linear(2048, 2048) for _ in range(6)))
optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)
for step in range(5):
    hidden = model[:3](torch.randn(2, 2048))
    hidden = (hidden.square() + 3.5 - step).sqrt()  # origin
    optimizer.zero_grad()
    model[3:](hidden).square().mean().backward()
    optimizer.step()
print(peak())
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ops", type=int, default=1_000_000)
    parser.add_argument("--only", default="", help="a word of the rows to run")
    parser.add_argument("--reports", action="store_true", help="print each run's report")
    given = parser.parse_args()
    long_step = f"A step of {given.ops:,} ops", _LONG_STEP.format(ops=given.ops)
    large_model = "101 MB of weights", _LARGE_MODEL
    cases = [
        (*long_step, []),
        (*long_step, ["--max-memory", "100MB", "--max-disk", "20MB"]),
        (f"An RNN of {given.ops:,} ops, bad in backward", _RNN.format(ops=given.ops), []),
        (f"Generating for {given.ops:,} ops", _GENERATING.format(ops=given.ops), []),
        (*large_model, ["--max-memory", "20MB"]),
        (*large_model, ["--max-memory", "20MB", "--light"]),
    ]
    print("| Program | Options | Origin | Plain peak | Recorded peak | CPU time | Most on disk |")
    print(f"{'|---' * 7}|")
    has_failed = False
    for title, source, options in cases:
        if given.only not in f"{title} {options}":
            continue
        with tempfile.TemporaryDirectory() as name:
            folder, script = Path(name), PRELUDE + source
            (folder / "train.py").write_text(script)
            plain = watch([sys.executable, "train.py"], folder, every=0.5)
            outcome = watch(recorded(*options), folder, every=0.2)
            origin = tdbg.open(folder / "rec").origin
            if given.reports:
                print((folder / "err").read_text(), file=sys.stderr)
        is_found = origin is not None and "# origin" in script.splitlines()[(origin.line or 1) - 1]
        has_failed |= not is_found
        print(
            f"| {title} | {' '.join(options)} | {'found' if is_found else 'missed'} "
            f"| {plain.peak_memory / 1e6:,.0f} MB | {outcome.peak_memory / 1e6:,.0f} MB "
            f"| {plain.cpu_seconds:.0f} s, then {outcome.cpu_seconds:.0f} s "
            f"| {outcome.peak_disk / 1e6:.0f} MB |",
            flush=True,
        )
    sys.exit(has_failed)


if __name__ == "__main__":
    main()
