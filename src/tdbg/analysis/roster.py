"""The processes of a job by name, and the ranks that are missing or damaged."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Sequence

from tdbg.analysis.ranks import together
from tdbg.errors import UsageError
from tdbg.recording.part import Part, in_runs

_LARGEST_WORLD = 2**20
# Unless more is asked for. A lone part's other files show their faults when they are read.
_CHECKED_BYTES, _CHECKED_ALONE = 256 * 10**6, 4 * 10**6
_MOST_RUNS = 8


class Roster:
    """A part goes by its rank, as "3". Further parts of that rank are "3.2", "3.3" and so on."""

    def __init__(self, parts: Iterable[Part]) -> None:
        self.by_name: dict[str, Part] = {}
        for rank, own in itertools.groupby(sorted(parts, key=_order), lambda p: p.status.rank):
            for number, part in enumerate(own, 1):
                self.by_name[f"{rank}.{number}" if number > 1 else str(rank)] = part
        self._names = {part.path: name for name, part in self.by_name.items()}
        statuses = [part.status for part in self.by_name.values()]
        self.ranks = sorted({status.rank for status in statuses})
        self.world_size = min(max((s.world_size for s in statuses), default=0), _LARGEST_WORLD)
        self.hosts = sorted({status.host for status in statuses if status.host})
        self._checked_bytes = 0.0

    @property
    def has_ranks(self) -> bool:
        return self.world_size > 1 or len(self.ranks) > 1

    @property
    def is_several(self) -> bool:
        """Also for processes that are no ranks."""
        return self.has_ranks or len(self.by_name) > 1

    @functools.cached_property
    def missing(self) -> list[int]:
        """A launcher's own part has rank 0 and no world, so it stands in for none."""
        statuses = (part.status for part in self.by_name.values())
        present = {s.rank for s in statuses if s.world_size or s.rank or not s.host}
        return sorted(set(range(self.world_size)) - present)

    @functools.cached_property
    def strangers(self) -> list[int]:
        """The ranks whose parts are of another job than the rest."""
        return together.strangers(self.by_name.values())

    def damaged(self, *, thoroughly: bool = False) -> dict[str, list[str]]:
        """What is wrong with each part that has a fault, by its name."""
        wanted = (
            float("inf") if thoroughly else _CHECKED_BYTES if self.is_several else _CHECKED_ALONE
        )
        if wanted > self._checked_bytes:
            for part in self.by_name.values():
                part.check(wanted / len(self.by_name))
            self._checked_bytes = wanted
        return {name: part.damage for name, part in self.by_name.items() if part.damage}

    @property
    def is_whole(self) -> bool:
        damaged = self.damaged()
        return not self.is_several or not (self.missing or self.strangers or damaged)

    def name_of(self, part: Part) -> str:
        return self._names[part.path]

    def same_as(self, part: Part) -> Part | None:
        """The part in the same folder, for one of an earlier reading."""
        return self.by_name.get(self._names.get(part.path, ""))

    def find(self, name: str) -> Part:
        """By its name, or by that of its folder, with or without the mark."""
        number = int(name) if name.isdecimal() and len(name) < 10 else None
        part = self.by_name.get(name if number is None else str(number))
        for each in self.by_name.values():
            if part is None and name in (each.path.name, each.path.name.partition("+")[0]):
                part = each
        if part is not None:
            return part
        if number in self.missing:
            raise UsageError(f"rank {number} is missing: the recording has no part of it.")
        known = describe(list(self.by_name))
        raise UsageError(f"there is no rank {name}. The recording has {known}.")


def describe(ranks: Sequence[int | str]) -> str:
    """Such as "ranks 0, 4 to 7 and 3.2". Of many, only the first are named."""
    numbers = sorted(int(rank) for rank in ranks if str(rank).isdecimal())
    words = [*in_runs(numbers), *(str(rank) for rank in ranks if not str(rank).isdecimal())]
    if len(ranks) < 2:
        return f"rank {words[0]}" if words else "no rank"
    if len(words) > _MOST_RUNS:
        return f"{len(ranks):,} ranks ({', '.join(words[:_MOST_RUNS])}, ...)"
    return "ranks " + " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _order(part: Part) -> tuple[object, ...]:
    """A process that trains as a rank comes before its launcher, and then the earliest."""
    status = part.status
    is_idle = not status.steps and part.harm is None
    name = part.path.name
    return status.rank, not status.world_size, is_idle, status.started, len(name), name
