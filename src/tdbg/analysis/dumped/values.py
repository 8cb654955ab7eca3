"""Stands in for replay, with the values that were dumped."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from tdbg.analysis.replaying.replay import Replayer
from tdbg.errors import UsageError, ValueUnavailable
from tdbg.model.dtypes import Array
from tdbg.model.dumped import DumpedTensor
from tdbg.model.graph import Tensor
from tdbg.recording.part import Part

_HELD = 8
_MOST_ELEMENTS, _MOST_REPEATS = 2**27, 2**20


class DumpedValues(Replayer):
    def __init__(self, part: Part) -> None:
        super().__init__(part, part.status)
        self._read = functools.lru_cache(maxsize=_HELD)(_read)

    def value(self, tensor: Tensor) -> Array:
        return self._read(tensor)

    def is_at_hand(self, tensor: Tensor) -> bool:
        is_dumped = isinstance(tensor, DumpedTensor) and tensor.evidence.has_values
        if not is_dumped or tensor.summary is None or tensor.layout.count > _MOST_ELEMENTS:
            return False
        # A few bytes can claim that one value repeats, and a pass over that would take memory.
        return tensor.layout.count <= _MOST_REPEATS or self._read(tensor).flags.c_contiguous

    def prefetch(self, tensors: Iterable[Tensor], share: float = 0.5) -> None:
        """Each is read when it is needed."""


def _read(tensor: Tensor) -> Array:
    if not isinstance(tensor, DumpedTensor) or tensor.summary is None:
        raise ValueUnavailable(f"{tensor.name} has no numbers in the dump.")
    try:
        return tensor.evidence.values()
    except UsageError as error:
        raise ValueUnavailable(str(error)) from None
