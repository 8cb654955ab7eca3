"""Where replay gets its leaves from."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Protocol

from tdbg.model.columns import Leaves
from tdbg.model.dtypes import Array
from tdbg.model.graph import Node, Tensor


class Store(Protocol):
    def has(self, tensor: Tensor) -> bool: ...
    def stored(self, tensor: Tensor) -> Array | None: ...
    def random_state(self, node: Node) -> Array | None: ...


class LiveStore:
    """Leaves that are still in the program's memory, whether or not they fit on disk."""

    def __init__(self, leaves: Iterable[Leaves]) -> None:
        self._blocks = {block.serial: block for block in leaves}

    def has(self, tensor: Tensor) -> bool:
        block = self._blocks.get(tensor.ref.serial)
        return block is not None and tensor.position in block.tensors

    def stored(self, tensor: Tensor) -> Array | None:
        return self._blocks[tensor.ref.serial].tensors[tensor.position][1]()

    def random_state(self, node: Node) -> Array | None:
        block = self._blocks.get(node.ref.serial)
        return block.random_states.get(node.position) if block else None
