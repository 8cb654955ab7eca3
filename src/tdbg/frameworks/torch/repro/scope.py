"""The variables of a script, and the expressions that are still to be used in a statement."""

from __future__ import annotations

import builtins
import itertools
from collections import Counter
from collections.abc import Iterable

from tdbg.frameworks.torch.repro.code import DEVICE, Code
from tdbg.model.graph import Tensor
from tdbg.model.quoting import identifier
from tdbg.model.sketch import Sketch

_RESERVED = frozenset({"torch", "F", "Path", "data", DEVICE, *vars(builtins)}) - {"input"}


class Scope:
    def __init__(self, sketch: Sketch, uses: Iterable[Tensor]) -> None:
        """`uses` has a tensor once for each time that the script will refer to it."""
        self._sketch = sketch
        self._left = Counter(map(self.first, uses))
        self._codes: dict[Tensor, Code] = {}
        self._holders: dict[str, Tensor] = {}
        self._reads: dict[Tensor, list[Tensor]] = {}  # by the expressions that have no name
        self._pending: list[Tensor] = []

    def first(self, tensor: Tensor) -> Tensor:
        return self._sketch.same.get(tensor, tensor)

    def has(self, tensor: Tensor) -> bool:
        return tensor in self._codes

    def uses_left(self, tensor: Tensor) -> int:
        return self._left[tensor]

    def refer(self, tensor: Tensor) -> Code:
        tensor = self.first(tensor)
        self._pending += self._reads.get(tensor, [tensor])
        return self._codes[tensor]

    def inline(self, tensor: Tensor, expression: Code) -> None:
        self._codes[tensor], self._reads[tensor], self._pending = expression, self._pending, []

    def name(self, tensor: Tensor, *, may_rebind: bool = True) -> str:
        """A variable for the statement in hand. It may be one whose tensor is no longer needed."""
        self._left.subtract(self._pending)
        self._pending = []
        stem = identifier(self._sketch.names[tensor].text)
        stem += "_" * (stem in _RESERVED)
        numbered = (f"{stem.rstrip('_')}_{number}" for number in itertools.count(2))
        renewed = [f"new_{stem}"] if tensor not in self._sketch.given else []
        name = next(
            n for n in itertools.chain([stem], renewed, numbered) if self._is_free(n, may_rebind)
        )
        self._holders[name], self._codes[tensor] = tensor, Code(name)
        return name

    def _is_free(self, name: str, may_rebind: bool) -> bool:
        holder = self._holders.get(name)
        return holder is None or (may_rebind and self._left[holder] <= 0)
