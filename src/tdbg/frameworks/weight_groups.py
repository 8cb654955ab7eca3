"""Which weights are updated together, where no optimizer object says so."""

from __future__ import annotations

from collections.abc import Set

_MOST_GROUPS = 8


class WeightGroups:
    """The latest few. A weight is known by a number, and is in one group."""

    def __init__(self) -> None:
        self._groups: list[Set[int]] = []

    def note(self, group: Set[int]) -> None:
        self._groups = [group, *filter(group.isdisjoint, self._groups[:_MOST_GROUPS])]

    def has_one_apart_from(self, weights: Set[int]) -> bool:
        return any(map(weights.isdisjoint, self._groups))
