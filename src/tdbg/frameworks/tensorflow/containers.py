"""Tensor lists and optionals, which carry values between the turns of a loop and its gradient."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

from tdbg.capture.weak import WeakValues, dropping
from tdbg.frameworks.tensorflow import internals
from tdbg.frameworks.tensorflow.sights import INEXACT, memory_of

_MOST_SOURCES = 512

# The tensors that an op put in, and the contents of the containers that it was given.
_Contents = tuple[list[Any], list[Any]]


class Containers:
    """Ops on them are not logged. What comes out is joined to what went in."""

    def __init__(self) -> None:
        self._contents: dict[int, tuple[weakref.ref[Any], _Contents]] = {}
        self._by_memory: WeakValues[object, Any] = WeakValues()

    def put(self, inputs: Sequence[Any], containers: Sequence[Any]) -> None:
        tensors = [x for x in inputs if _dtype(x) in INEXACT]
        self._by_memory.update({memory_of(tensor): tensor for tensor in tensors})
        known, contents = self._contents, (tensors, self._held_by(inputs))
        for container in containers:
            key = id(container)
            known[key] = dropping(container, known, key), contents

    def original_of(self, tensor: Any) -> Any:
        """The tensor that went in, if this is the same one come out."""
        return self._by_memory.get(memory_of(tensor))

    def sources(self, inputs: Sequence[Any]) -> list[Any]:
        """What went into these containers, the earliest first."""
        found: dict[int, Any] = {}
        waiting, seen = self._held_by(inputs), set()
        while waiting and len(found) < _MOST_SOURCES:
            if id(contents := waiting.pop()) not in seen:
                seen.add(id(contents))
                found.update((id(tensor), tensor) for tensor in contents[0])
                waiting += contents[1]
        return [*found.values()][::-1]

    def _held_by(self, inputs: Sequence[Any]) -> list[_Contents]:
        return [self._contents[id(x)][1] for x in inputs if id(x) in self._contents]


def is_container(tensor: Any) -> bool:
    return bool(_dtype(tensor) == internals.VARIANT)


def _dtype(tensor: Any) -> int:
    return tensor._datatype_enum() if type(tensor) is internals.EagerTensor else 0
