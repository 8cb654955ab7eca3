"""Walks the autograd graph, and keeps one that Python has seen from overflowing the stack.

PyTorch frees a chain of nodes in a loop, but one whose nodes have Python objects by recursion. So
in a large graph each node also holds its successors in Python's containers, which free deep
nests without recursion.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

MANY = 2_000  # nodes. A stack of 8 MB overflows at about ten times as many in a chain.
_HELD = "tdbg_successors"


def graph(roots: Sequence[Any]) -> list[Any]:
    """The autograd nodes behind these tensors or edges."""
    waiting = [root.grad_fn if isinstance(root, torch.Tensor) else root.node for root in roots]
    successors: dict[Any, tuple[Any, ...]] = {}
    while waiting:
        if (node := waiting.pop()) is not None and node not in successors:
            successors[node] = following = tuple([after for after, _ in node.next_functions])
            waiting += following
    if len(successors) >= MANY:
        for node, following in successors.items():
            if following:
                node.metadata[_HELD] = following
    return list(successors)
