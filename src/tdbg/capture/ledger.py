"""The process's place in a job, and the collectives that it has called."""

from __future__ import annotations

import collections
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

from tdbg.capture.log import OpLog, Value
from tdbg.model.exchange import Call

_CALLS_KEPT = 12  # on each group. A rank that hangs may have begun several more.
_MOST_GROUPS = 64
# Between two ranks, which may take each step's number for a tag. Both forget the same ones.
_MOST_TAGS = 4096


class Given(NamedTuple):
    """What a rank put into a collective. On a device, the summaries come later."""

    call: Call
    serial: int
    values: Sequence[Value]
    follows_backward: bool


class Ledger:
    def __init__(self) -> None:
        self.on_join: Callable[[int, int, bool], None] = lambda rank, size, is_own_doing: None
        # For these weights, the groups that hold replicas of each, if the program declares that.
        self.replicas: Callable[[], Mapping[str, Collection[str]]] = dict
        self.given: list[Given] = []  # not yet looked at
        self.data_groups: set[str] = set()
        self.averages_weights = False
        self.has_more_groups = False  # than `latest` tells of
        self._counts: dict[str, dict[str, int]] = {}  # by group and then by tag, the latest last
        self._calls: dict[str, collections.deque[Call]] = {}

    def count(self, group: str) -> int:
        ranks, _, tag = group.partition("#")
        return self._counts.get(ranks, {}).get(tag, 0)

    def add(self, call: Call, log: OpLog, given: Sequence[Value]) -> None:
        ranks, _, tag = call.group.partition("#")
        counts = self._counts.setdefault(ranks, {})
        counts.pop(tag, None)
        counts[tag] = call.number
        if len(counts) > _MOST_TAGS:
            del counts[next(iter(counts))]
        calls = self._calls.pop(call.group, None) or collections.deque(maxlen=_CALLS_KEPT)
        if calls and calls[-1].number == call.number:
            calls.pop()
        calls.append(call)
        self._calls[call.group] = calls
        if len(self._calls) > _MOST_GROUPS:
            del self._calls[next(iter(self._calls))]
            self.has_more_groups = True
        if given:
            self.given.append(Given(call, log.serial, given, log.first_backward is not None))

    def latest(self) -> list[Call]:
        """The very last comes last. It needs no lock, since the program may hang with that."""
        return [call for calls in list(self._calls.values()) for call in tuple(calls)]
