"""Keeps a very deep autograd graph from overflowing the stack when it is freed.

PyTorch frees nodes in a loop, but by recursion those that Python has seen, and capture looks at
them. Python's containers are freed to a bounded depth, so each node gets one with those behind it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tdbg.frameworks.torch import internals
from tdbg.frameworks.torch.numbering import graph

_SAFE_NODES = 20_000  # half of the chain that fills a stack of 8 MB
_KEY = "tdbg_behind"


class DeepGraphs:
    def __init__(self) -> None:
        self._made = internals.next_sequence_number()

    def before_pass(self, roots: Sequence[Any]) -> None:
        before, self._made = self._made, internals.next_sequence_number()
        if self._made - before > _SAFE_NODES:
            for node in graph(roots):
                node.metadata[_KEY] = node.next_functions
