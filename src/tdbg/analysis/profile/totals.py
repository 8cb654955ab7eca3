"""The costs of ops, summed by device, phase, module, op type or line."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tdbg.analysis.index import enclosing
from tdbg.analysis.profile.choosing import by_site, frame_in, place_of
from tdbg.analysis.profile.profiles import Profile
from tdbg.model.dtypes import Array
from tdbg.model.op import PHASES

GROUPINGS = ("module", "phase", "op_type", "line", "device")


class Total(NamedTuple):
    """The key of a line is its file and number."""

    key: Any
    nodes: int
    op_time: float
    total_time: float
    memory: int


def totals(profile: Profile, chosen: Array, by: str) -> list[Total]:
    """Phases and modules are in their own order, and the others have the costliest first."""
    nodes = profile.nodes
    if by == "module":
        return _with_children(_summed(profile, chosen, [node.site.scope for node in nodes]))
    if by == "phase":
        found = _summed(profile, chosen, [node.phase for node in nodes])
        return sorted(found, key=lambda total: PHASES.index(total.key))
    keys: Sequence[Hashable] = profile.devices
    if by == "op_type":
        keys = [node.site.op for node in nodes]
    elif by == "line":
        keys = by_site(nodes, place_of)
    return sorted(_summed(profile, chosen, keys), key=lambda total: -total.op_time)


def of_lines(profile: Profile, chosen: Array, file: str) -> dict[int, Total]:
    """An op counts once, for the innermost line of its stack that is in the file."""
    frames = by_site(profile.nodes, lambda node: frame_in(node.site, file.__eq__))
    found = _summed(profile, chosen, [frame and frame.line for frame in frames])
    return {total.key: total for total in found if total.key is not None}


def _summed(profile: Profile, chosen: Array, keys: Sequence[Hashable]) -> list[Total]:
    numbers: dict[Hashable, int] = {}
    groups = np.array([numbers.setdefault(keys[at], len(numbers)) for at in chosen.tolist()], int)
    columns = profile.op_time[chosen], profile.total_time[chosen], profile.memory[chosen]
    sums = (np.bincount(groups, weights).tolist() for weights in (None, *columns))
    return [
        Total(key, count, op_time, total_time, int(memory))
        for key, count, op_time, total_time, memory in zip(numbers, *sums, strict=True)
    ]


def _with_children(own: list[Total]) -> list[Total]:
    """Each module is followed by those inside it. The ops of no module come last, under ""."""
    sums: dict[str, Total] = {}
    for total in own:
        for scope in enclosing(total.key)[-2::-1] or [""]:
            before = sums.get(scope, Total(scope, 0, 0, 0, 0))
            sums[scope] = Total(scope, *map(sum, zip(before[1:], total[1:], strict=True)))  # type: ignore[arg-type]
    order = {scope: at for at, scope in enumerate(sums)}

    def place(total: Total) -> list[int]:
        return [order[scope] for scope in enclosing(total.key)[-2::-1]] or [len(order)]

    return sorted(sums.values(), key=place)
