"""Counts a long step's ops, so that a block's names hold when those before it are thinned away."""

from __future__ import annotations

from tdbg.capture.log import OpLog, Value
from tdbg.model.counting import Count, Ops
from tdbg.model.op import Site

_MOST_UNCOUNTED = 4  # blocks
_MOST_ENTRIES = 200_000  # A step that never ends may keep making up names.


class Preceding:
    """Most steps are short, so nothing is counted until a block is cut for its size."""

    def __init__(self) -> None:
        self._step = -1
        self._count: Count | None = None
        self._uncounted: list[tuple[list[Site], list[int], dict[str, Value]]] = []

    def stems(self, step: int) -> dict[str, int]:
        """How often each stem was numbered in the step so far. Empty for a short step."""
        return dict(self._count.stems) if self._count and step == self._step else {}

    def add(self, log: OpLog, step: int, stages: list[int], *, is_cut: bool) -> None:
        if step != self._step:
            self.forget()
            self._step = step
        self._uncounted.append((log.sites, stages, log.named))
        if is_cut or self._count or len(self._uncounted) > _MOST_UNCOUNTED:
            count = self._count = self._count or Count()
            for sites, its_stages, named in self._uncounted:
                count.add(Ops(sites, its_stages, {name: v.node for name, v in named.items()}))
            self._uncounted = []
            if len(count.stems) + len(count.names) > _MOST_ENTRIES:
                self.forget()

    def forget(self) -> None:
        self._count, self._uncounted = None, []
