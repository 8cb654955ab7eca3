"""The share of a recorded step that one part of tdbg takes.

Whole runs differ by more than such a part costs. So its time is taken inside one run: each way into
its code is timed, and the sum is set against the rest of the same steps.
"""

from __future__ import annotations

import contextlib
import functools
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch
import workloads

import tdbg


class Stopwatch:
    def __init__(self) -> None:
        self.seconds = 0.0

    def around(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def timed(*args: Any, **kwargs: Any) -> Any:
            started = time.perf_counter()
            try:
                return function(*args, **kwargs)
            finally:
                self.seconds += time.perf_counter() - started

        return timed


@contextlib.contextmanager
def training(name: str, **options: Any) -> Iterator[Callable[[int], float]]:
    with (
        tempfile.TemporaryDirectory() as folder,
        tdbg.record(os.path.join(folder, "recording"), **options),
    ):
        torch.manual_seed(0)
        workload = getattr(workloads, name)()
        optimizer = torch.optim.AdamW(workload[0].parameters(), lr=1e-4)
        train = functools.partial(workloads.train, workload, optimizer)
        train(workloads.WARM_UP_STEPS)
        yield train


def added_time(stopwatch: Stopwatch, name: str, steps: int, **options: Any) -> tuple[float, float]:
    """The recorded step in seconds, and the share that the timed code adds to it."""
    with training(name, **options) as train:
        stopwatch.seconds = 0.0
        seconds = train(steps)
        return seconds / steps, stopwatch.seconds / (seconds - stopwatch.seconds)
