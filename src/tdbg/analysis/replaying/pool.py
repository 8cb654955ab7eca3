"""The tensors that replay has at hand, and which of them go when memory runs out."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Callable

from tdbg.analysis.replaying.spans import Span
from tdbg.model.graph import Tensor

_AFTER_EVICTION = 0.9  # of the room, so that not every op sorts the pool

# How soon a tensor is needed: 0 is now, and None is not at all, as far as is known.
Urgency = Callable[[Tensor], int | None]


class Pool:
    """A view shares the memory of its base, so they count once and go together."""

    def __init__(self) -> None:
        self.spans: dict[Tensor, Span] = {}
        self.size = 0
        self._sharers: dict[Span, list[Tensor]] = {}  # by their memory, the latest used last

    def add(self, tensor: Tensor, span: Span) -> None:
        self.spans[tensor] = span
        if (sharers := self._sharers.get(span)) is None:
            self._sharers[span] = [tensor]
            self.size += span.data.size
        else:
            sharers.append(tensor)

    def use(self, tensor: Tensor) -> Span:
        span = self.spans[tensor]
        self._sharers[span] = self._sharers.pop(span)
        return span

    def remove(self, tensor: Tensor) -> None:
        if (span := self.spans.pop(tensor, None)) is None:
            return
        if len(sharers := self._sharers[span]) > 1:
            sharers.remove(tensor)
        else:
            del self._sharers[span]
            self.size -= span.data.size

    def is_alone(self, tensor: Tensor) -> bool:
        """Whether a write to its memory would change no other tensor."""
        span = self.spans[tensor]
        return span.is_own and len(self._sharers[span]) == 1

    def shrink(self, room: int, urgency: Urgency) -> None:
        self._evict(room, urgency)
        _release_freed_memory()

    def _evict(self, room: int, urgency: Urgency) -> None:
        """First goes what is not needed, the longest unused first, then what is needed last."""
        needed: list[tuple[int, list[Tensor]]] = []
        for sharers in list(self._sharers.values()):
            if self.size <= room * _AFTER_EVICTION:
                return
            waits = [wait for wait in map(urgency, sharers) if wait is not None]
            if waits:
                needed.append((min(waits), sharers))
            else:
                self._drop(sharers)
        for wait, sharers in sorted(needed, key=lambda item: -item[0]):
            if not wait or self.size <= room * _AFTER_EVICTION:
                return
            self._drop(sharers)

    def _drop(self, sharers: list[Tensor]) -> None:
        for tensor in sharers.copy():
            self.remove(tensor)


def _release_freed_memory() -> None:
    """glibc keeps the holes that tensors leave, which came to half as much again as the pool."""
    with contextlib.suppress(AttributeError, OSError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)
