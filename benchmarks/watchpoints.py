"""What the checks of a watchpoint add to a recorded step."""

from __future__ import annotations

import argparse
import statistics

import torch
from shares import Stopwatch, added_time

from tdbg.session.watching.watcher import Watcher

STEPS = {"mlp": 300, "gpt": 12}
WATCHPOINTS = [
    "gradient_too_large max_gt=1e9",
    "gradient_too_large max_gt=1e9 stop",
    "max_abs > 1e9 * (1 + prev.max_abs)",
    "tensor_too_large max_gt=0",
    "recommended",
    "weight_not_changed",
    "activation_range range_start_inclusive=-1 range_end_inclusive=1 range_percentage_lt=1",
    "weight_change_too_large",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    torch.set_num_threads(1)
    stopwatch = Stopwatch()
    for name in ("on_block", "before_update"):
        setattr(Watcher, name, stopwatch.around(getattr(Watcher, name)))
    print("| Watchpoint |", " | ".join(STEPS), "|\n|---|" + "---|" * len(STEPS))
    for watchpoint in WATCHPOINTS:
        cells = []
        for name, steps in STEPS.items():
            runs = [added_time(stopwatch, name, steps, watch=[watchpoint]) for _ in range(rounds)]
            cells.append(f"{statistics.median(share for _, share in runs):.1%}")
        print(f"| `{watchpoint}` |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
