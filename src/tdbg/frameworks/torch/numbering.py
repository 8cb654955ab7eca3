"""Tells the observer which thread numbered the autograd node that is running.

A backward op finds its forward line by its node's number, but each thread counts from 0. On a GPU,
backward runs in a thread of the device, which makes nodes of its own: when a checkpoint recomputes,
and under `create_graph`.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

from tdbg.frameworks.torch.autograd_nodes import graph
from tdbg.frameworks.torch.observer import Observer
from tdbg.frameworks.torch.ops import tensors_in

_MARK = "tdbg_made_in_backward"


class Numbering:
    def __init__(self, observer: Observer) -> None:
        self._observer = observer
        self._has_marked = False

    def begin_inner_pass(self, undo: contextlib.ExitStack) -> None:
        """A checkpoint's pass runs in the thread that has just made its nodes."""
        undo.callback(setattr, self._observer, "backward_thread", self._observer.backward_thread)
        self._take_over(None)

    def begin_pass(self, roots: Sequence[Any], undo: contextlib.ExitStack) -> None:
        nodes = graph(roots) if self._has_marked else []
        if not any(_MARK in node.metadata for node in nodes):
            return
        observer, caller = self._observer, self._observer.backward_thread

        def hand_back(_: Any) -> None:
            observer.backward_thread = caller

        undo.callback(hand_back, None)
        for node in nodes:
            hook = self._take_over if _MARK in node.metadata else hand_back
            undo.callback(node.register_prehook(hook).remove)

    def mark_new_nodes(self, given: Sequence[Any], result: Any) -> None:
        """After a pass under `create_graph`, which was given these roots and gradients."""
        if all(tensor.is_cpu for tensor in tensors_in([given, result])):
            return
        old = set(graph(given))
        gradients = [node.variable.grad for node in old if hasattr(node, "variable")]
        for node in set(graph(list(tensors_in([result, gradients])))) - old:
            node.metadata[_MARK] = self._has_marked = True

    def _take_over(self, _: Any) -> None:
        observer, thread = self._observer, self._observer.local.state
        thread.backward_call = observer.backward_thread.backward_call
        observer.backward_thread = thread
