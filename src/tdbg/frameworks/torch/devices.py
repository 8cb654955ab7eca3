"""Summaries of tensors on a GPU or another device: made there by torch ops, and read later."""

from __future__ import annotations

import math
from typing import Any

import torch

from tdbg.capture.log import OpLog, Value
from tdbg.frameworks.torch import internals
from tdbg.model.summary import NO_ROW, ROW

_CHUNK = 2**24  # elements, which bounds the temporaries


def summarize_on_device(tensor: torch.Tensor) -> torch.Tensor:
    """The eleven numbers of a summary, by ops that never wait for the device."""
    wide = torch.float32 if tensor.device.type == "mps" else torch.float64
    parts = torch.stack([_partial(chunk, wide) for chunk in tensor.reshape(-1).split(_CHUNK)])
    counts, finite = parts[:, :6].sum(0), parts[:, 3:6].sum(1)
    weights = finite / finite.sum()
    mean, mean_abs = (weights[:, None] * parts[:, 8:10]).sum(0)
    variance = (weights * (parts[:, 10] + (parts[:, 8] - mean).square())).sum()
    return torch.cat(
        [counts, torch.stack([parts[:, 6].min(), parts[:, 7].max(), mean, mean_abs, variance])]
    )


def _partial(chunk: torch.Tensor, wide: torch.dtype) -> torch.Tensor:
    if chunk.is_complex():
        x = torch.where(chunk.isnan(), math.nan, chunk.abs().to(wide))
    else:
        x = chunk.to(wide)
    finite = x.isfinite()
    clean = torch.where(finite, x, 0)
    tests = (x.isnan(), x == -math.inf, x == math.inf, clean < 0, x == 0, clean > 0)
    count = finite.sum().clamp(min=1)
    mean = clean.sum() / count
    return torch.stack(
        [
            *(test.sum().to(wide) for test in tests),
            torch.where(finite, x, math.inf).min(),
            torch.where(finite, x, -math.inf).max(),
            mean,
            clean.abs().sum() / count,
            torch.where(finite, x - mean, 0).square().sum() / count,
        ]
    )


class DeviceSummaries:
    """Summaries that are still on their device."""

    def __init__(self) -> None:
        self.waiting: list[tuple[bytearray, torch.Tensor]] = []
        self._values: list[tuple[OpLog, Value]] = []
        self._streams: set[Any] = set()

    def start(self, tensor: torch.Tensor) -> bytes | bytearray:
        """A row that `read` will fill in."""
        if tensor.is_cuda:
            if torch.cuda.is_current_stream_capturing():
                return NO_ROW
            self._streams.add(torch.cuda.current_stream(tensor.device))
        with internals.unobserved():
            self.waiting.append((bytearray(NO_ROW), summarize_on_device(tensor)))
        return self.waiting[-1][0]

    def watch(self, log: OpLog, value: Value) -> None:
        """Flag this value in its log, if it turns out to be non-finite."""
        self._values.append((log, value))

    def read(self) -> None:
        if not self._values or (self._streams and torch.cuda.is_current_stream_capturing()):
            return
        for stream in self._streams:
            stream.synchronize()
        for device in {numbers.device for _, numbers in self.waiting}:
            here = [(row, numbers) for row, numbers in self.waiting if numbers.device == device]
            with internals.unobserved():
                table = torch.stack([numbers for _, numbers in here]).tolist()
            for (row, _), numbers in zip(here, table, strict=True):
                moments = numbers[6:] if sum(numbers[3:6]) else [math.nan] * 5
                row[:] = ROW.pack(*map(int, numbers[:6]), *moments)
        for log, value in self._values:
            if value.is_nonfinite:
                log.flagged.append(value)
        self.waiting, self._values, self._streams = [], [], set()
