"""What rules see of every block. It is read from the packed columns, so it costs little."""

from __future__ import annotations

import bisect
import functools
import itertools
import math
from collections.abc import Set

import numpy as np

from tdbg.model.columns import Columns
from tdbg.model.conduct import Conduct, Turn
from tdbg.model.dtypes import Array
from tdbg.model.op import Site
from tdbg.model.summary import ROW, ROW_DTYPE, Summary


class Structure:
    """The ops of a block. Steps repeat, so most blocks share one."""

    def __init__(self, block: Columns) -> None:
        self.sites, self._counts = block.sites, block.output_counts
        self._ends = list(itertools.accumulate(self._counts))
        self._outputs: dict[Set[str], list[int]] = {}
        self.dtypes = {layout.dtype for layout in set(block.layouts)}

    def fits(self, block: Columns) -> bool:
        return self.sites == block.sites and self._counts == block.output_counts

    def site_of(self, tensor: int) -> Site:
        return self.sites[bisect.bisect_right(self._ends, tensor)]

    def outputs_of(self, ops: frozenset[str]) -> list[int]:
        """The position of each such op's last output."""
        if ops not in self._outputs:
            ends = zip(self.sites, self._ends, strict=True)
            self._outputs[ops] = [end - 1 for site, end in ends if site.meaning in ops]
        return self._outputs[ops]


class Update:
    """An optimizer's turn. Its sizes are those of the gradients without any loss scale."""

    def __init__(self, step: int, turn: Turn, loss_scale: float) -> None:
        self.step, self.stack, self.holder, self.rate = step, turn.stack, turn.holder, turn.rate
        self.loss_scale, self._scale = loss_scale, (turn.is_scaled and loss_scale) or 1.0
        self._names = tuple(turn.gradients)
        self._rows = b"".join([gradient.row for gradient in turn.gradients.values()])
        square, is_finite = 0.0, True
        for nan, low, high, below, zero, above, *_, mean, _, variance in ROW.iter_unpack(
            self._rows
        ):
            if nan or low or high:
                is_finite = False
            elif below > 0 or above > 0:
                square += (below + zero + above) * (variance + mean * mean)
        self.norm = math.sqrt(square) / self._scale if is_finite else math.nan
        self.is_skipped = turn.may_be_skipped and not is_finite

    @functools.cached_property
    def gradients(self) -> dict[str, Summary | None]:
        """By the name of the weight. A sparse one has no summary."""
        rows = (Summary(*row) if row[3] >= 0 else None for row in ROW.iter_unpack(self._rows))
        return {
            name.removesuffix(".grad"): row for name, row in zip(self._names, rows, strict=True)
        }

    @functools.cached_property
    def nonzero(self) -> set[str]:
        """The weights whose gradient is not known to be all 0."""
        return {name for name, each in self.gradients.items() if not each or each.zero < each.count}

    def has_gradient(self, weight: str) -> bool:
        return f"{weight}.grad" in self._names

    def size(self, weight: str) -> float | None:
        summary = self.gradients.get(weight)
        return None if summary is None else typical_size(summary) / self._scale


class Pulse:
    """`losses` holds the mean of those that each place in the program made."""

    def __init__(self, block: Columns, conduct: Conduct, structure: Structure) -> None:
        self.block, self.conduct, self.structure = block, conduct, structure
        self.step = block.step
        scale = 1.0 if conduct.loss_scale is None else Summary.unpack(conduct.loss_scale.row).mean
        # An optimizer with a closure is seen once for each call of that.
        turns = {turn.holder: turn for turn in conduct.turns}
        self.updates = [Update(self.step, turn, scale) for turn in turns.values()]
        by_site: dict[Site, list[float]] = {}
        self.loss_positions: dict[Site, int] = {}  # of the first from each place
        for position in block.losses:
            site = conduct.loss_sites.get(position) or structure.site_of(position)
            self.loss_positions.setdefault(site, position)
            mean = ROW.unpack_from(block.rows, position * ROW.size)[8]
            if math.isfinite(mean) and block.layouts[position].count == 1:
                by_site.setdefault(site, []).append(mean)
        self.losses = {site: sum(each) / len(each) for site, each in by_site.items()}

    @property
    def is_training(self) -> bool:
        return bool(self.block.losses or self.updates)

    def row(self, position: int) -> Summary:
        return Summary(*ROW.unpack_from(self.block.rows, position * ROW.size))

    @property
    def rows(self) -> Array:
        return np.frombuffer(self.block.rows, ROW_DTYPE)


def typical_size(summary: Summary) -> float:
    """The mean magnitude of the elements that are not 0, since most of an embedding's are."""
    nonzero = summary.negative + summary.positive
    return summary.mean_abs * (nonzero + summary.zero) / nonzero if nonzero else 0.0
