"""A summary by torch ops: about 35 launches, but on any device and with no compiler."""

from __future__ import annotations

import math

import torch

from tdbg.model.summary import ROW

_CHUNK = 2**22  # elements, which bounds the temporaries
_HUGE, _RESCALE = 2.0**400, 2.0**600


def summarize(tensor: torch.Tensor) -> torch.Tensor:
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


def pack(numbers: list[float]) -> bytes:
    moments = numbers[6:] if sum(numbers[3:6]) else [math.nan] * 5
    return ROW.pack(*map(int, numbers[:6]), *moments)


def _partial(chunk: torch.Tensor, wide: torch.dtype) -> torch.Tensor:
    x = _magnitudes(chunk, wide) if chunk.is_complex() else chunk.to(wide)
    finite = x.isfinite()
    clean = torch.where(finite, x, 0)
    tests = (x.isnan(), x == -math.inf, x == math.inf, clean < 0, x == 0, clean > 0)
    count = finite.sum().clamp(min=1)
    shares = clean / count  # before the sum, which could overflow
    mean = shares.sum()
    return torch.stack(
        [
            *(test.sum().to(wide) for test in tests),
            torch.where(finite, x, math.inf).min(),
            torch.where(finite, x, -math.inf).max(),
            mean,
            shares.abs().sum(),
            torch.where(finite, x - mean, 0).square().sum() / count,
        ]
    )


def _magnitudes(chunk: torch.Tensor, wide: torch.dtype) -> torch.Tensor:
    """By the formula of the C kernel, so that the least and the greatest have the same bits."""
    parts = torch.view_as_real(chunk).to(wide)
    if chunk.dtype != torch.complex128:
        return parts.square().sum(1).sqrt()
    larger = parts.abs().amax(1)
    unit = torch.ones_like(larger).masked_fill(larger > _HUGE, 1 / _RESCALE)
    unit = unit.masked_fill(larger < 1 / _HUGE, _RESCALE)
    lengths = (parts * unit[:, None]).square().sum(1).sqrt() / unit
    return torch.where(larger.isfinite(), lengths.clamp(max=torch.finfo(wide).max), larger)
