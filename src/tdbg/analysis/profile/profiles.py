"""A step's ops on a time axis, from which recording is left out. Times are in nanoseconds."""

from __future__ import annotations

import collections
import functools
import math
import weakref
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tdbg.analysis.profile import measures
from tdbg.analysis.profile.measures import Measures
from tdbg.model import times
from tdbg.model.dtypes import Array
from tdbg.model.graph import Node, Step
from tdbg.recording.part import Part

_MOST_STEPS, _FEWEST_STEPS = 16, 3  # in an average
_MOST_NODES = 300_000  # of all those steps


@dataclass(eq=False)
class Profile:
    """Each column has an entry for each op that has times, in the order they ran.

    The total time of an op is its own, and the wait of its device since the op before.
    """

    step: int
    steps: list[int]  # whose median it is
    nodes: list[Node]
    devices: list[str]
    start: Array
    op_time: Array
    total_time: Array
    memory: Array
    untimed: int

    @functools.cached_property
    def positions(self) -> dict[str, int]:
        return {node.name: at for at, node in enumerate(self.nodes)}

    @property
    def duration(self) -> float:
        return float((self.start + self.op_time).max(initial=0))


_profiles: weakref.WeakKeyDictionary[Step, dict[tuple[int, ...], Profile]]
_profiles = weakref.WeakKeyDictionary()


def timed_steps(part: Part) -> list[int]:
    return [step for step in part.kept_steps if measures.has_times(part, step)]


def profile_of(part: Part, number: int, *, is_average: bool = False) -> Profile:
    step = part.step(number)
    steps = _neighbours(part, number) if is_average else [number]
    known = _profiles.setdefault(step, {})
    if (key := tuple(steps)) not in known:
        has_toll = (part.status.framework, part.status.engine) == ("torch", "python")
        own = measures.measure(step, has_toll=has_toll)
        if steps != [number]:
            own = measures.median(
                own, [measures.measure(part.step(n), has_toll=has_toll) for n in steps]
            )
        known[key] = lay_out(own, number, steps)
    return known[key]


def lay_out(measured: Measures, number: int, steps: list[int]) -> Profile:
    lead, host, device = measured.columns
    if np.isnan(device).all():
        op_time, total = host, lead + host
        start = np.cumsum(total) - host
    else:
        op_time = np.where(np.isnan(device), host, device)
        start, total = _with_queues(measured.devices, measured.columns)
    memory = np.array(measured.memory, np.int64)
    return Profile(
        number, steps, measured.nodes, measured.devices, start, op_time, total, memory,
        measured.untimed,
    )  # fmt: skip


def _with_queues(devices: Sequence[str], columns: Array) -> tuple[Array, Array]:
    """An op starts on its GPU once the host has launched it, and the one before it has ended."""
    starts, totals, clock = [], [], 0.0
    free: dict[str, float] = collections.defaultdict(float)
    for name, (lead, host, took) in zip(devices, columns.T.tolist(), strict=True):
        clock += lead
        if math.isnan(took):
            starts.append(clock)
            totals.append(lead + host)
            clock += host
            continue
        has_waited = host == times.WAITED
        clock += 0 if has_waited else host
        starts.append(max(clock, free[name]))
        totals.append(starts[-1] + took - free[name])
        free[name] = starts[-1] + took
        clock = free[name] if has_waited else clock
    return np.array(starts), np.array(totals)


def _neighbours(part: Part, number: int) -> list[int]:
    """Step 0 has the costs of first calls, so it counts only if it is alone."""
    size = sum(block.nodes for block in part.packed(number))
    count = min(max(_MOST_NODES // max(size, 1), _FEWEST_STEPS), _MOST_STEPS)
    nearest = sorted(filter(None, timed_steps(part)), key=lambda step: abs(step - number))
    return sorted(nearest[:count]) or [number]
