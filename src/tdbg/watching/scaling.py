"""Gradients that still hold a loss scale, as a fused optimizer gets them from a `GradScaler`.

The scaler then only looks for Inf, by unscaling with a factor of 1. The ops show that, so a
recording is checked as its run was.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tdbg.model.columns import Columns
from tdbg.model.families import UNSCALE
from tdbg.model.op import Site
from tdbg.model.summary import ROW_DTYPE
from tdbg.watching.roster import Roster

_POWERS = {"min": 1, "max": 1, "mean": 1, "mean_abs": 1, "variance": 2}


class _Scaler(NamedTuple):
    """A loss scaler's ops in a block, by node."""

    scalings: list[int]
    unscalings: dict[int, list[int]]  # each with the gradients that it gives


def scales(block: Columns, roster: Roster) -> dict[int, float]:
    """The scale that is still in each gradient that has one, by position."""
    if _Scaler not in roster.derived:
        roster.derived[_Scaler] = _scaler(block, roster)
    scaler: _Scaler = roster.derived[_Scaler]
    if not (scaler.scalings and scaler.unscalings):
        return {}
    means, ends = np.frombuffer(block.rows, ROW_DTYPE)["mean"], np.cumsum(block.input_counts)

    def factor(node: int) -> float:
        return float(means[block.inputs[ends[node] - 1]])

    found: dict[int, float] = {}
    for node, gradients in scaler.unscalings.items():
        earlier = [each for each in scaler.scalings if each < node]
        if earlier and factor(node) == 1 and (scale := factor(earlier[-1])) > 0 and scale != 1:
            found |= dict.fromkeys(gradients, scale)
    return found


def unscaled(rows: bytes, scales: Iterable[tuple[int, float]]) -> bytes:
    table = np.frombuffer(rows, ROW_DTYPE).copy()
    positions, factors = map(np.array, zip(*scales, strict=True))
    for name, power in _POWERS.items():
        table[name][positions] /= factors**power
    return table.tobytes()


def _scaler(block: Columns, roster: Roster) -> _Scaler:
    unscalings: dict[int, list[int]] = {}
    for at, entry in enumerate(roster.entries):
        if entry.role == "gradient" and entry.site.meaning == UNSCALE:
            unscalings.setdefault(entry.node, []).append(at)
    return _Scaler([at for at, site in enumerate(block.sites) if _scales_loss(site)], unscalings)


def _scales_loss(site: Site) -> bool:
    return (
        site.meaning == "mul" and bool(site.stack) and site.stack[0].file.endswith("grad_scaler.py")
    )
