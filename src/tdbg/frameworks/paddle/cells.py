"""Hooks on autograd's graph, which are set as the forward ops run and die with their nodes."""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from tdbg.capture.hooks import Hooks
from tdbg.capture.log import Value
from tdbg.frameworks.paddle import internals, interrupts
from tdbg.frameworks.paddle.schemas import nodes_without_lists
from tdbg.frameworks.paddle.tracker import Tracker
from tdbg.model.op import Site

_MOST_NODES = 16  # that one call adds to the graph
_SPARE_HOOKS = 256
_INNER = -1  # an edge to another of those


@dataclass(eq=False, slots=True)
class Forward:
    """A differentiable op that has been logged. It refers to none of the program's tensors."""

    site: Site
    serial: int
    node: int
    arguments: tuple[Any, ...]
    inputs: list[Value]
    outputs: list[Value]
    cells: list[Cell | None]  # of its inputs
    is_hooked: bool = False  # whether the gradients that it gives are seen one by one
    incoming: dict[int, Value] = field(default_factory=dict)  # by output, during a pass


@dataclass(eq=False)
class Cell:
    """The place of one tensor's gradient. A leaf's has no maker, nor has that of an unseen op."""

    key: int
    site: Site | None = None
    leaf: weakref.ref[Any] | None = None
    is_cleared: bool = False


class Receiver(Protocol):
    leaves: weakref.WeakSet[Cell]

    def arrives(self, cell: Cell, maker: Forward | None, slot: int, gradient: Any) -> None:
        """The sum of a tensor's gradients is about to go to the op that made the tensor."""

    def given(self, op: Forward, gradients: list[tuple[int, Any]]) -> None:
        """An op has computed these, for its inputs at these positions."""


class _NodeHooks:
    """Paddle may let go of a node's hook without the GIL, so it must not be the last to hold it."""

    def __init__(self) -> None:
        self._held: list[object] = [object()]  # The first shows what count an unused one has.
        self._most = 0

    def register(self, node: Any, hook: object) -> None:
        if len(self._held) > self._most:
            counts = list(map(sys.getrefcount, self._held))
            used = [each for each, n in zip(self._held, counts, strict=True) if n > counts[0]]
            self._held, self._most = [object(), *used], 2 * len(used) + _SPARE_HOOKS
        self._held.append(hook)
        node._register_post_hook(hook)


_node_hooks = _NodeHooks()  # A graph may outlive the recording.


class Cells:
    def __init__(self, hooks: Hooks, tracker: Tracker, receiver: Receiver) -> None:
        self._tracker, self._receiver = tracker, receiver
        self._safely = functools.partial(interrupts.noting, hooks.safely)

    def of(self, tensor: Any, site: Site | None = None) -> Cell | None:
        """For a tensor that has been read. `site` is where its value was made."""
        if not isinstance(tensor, internals.Tensor) or tensor.stop_gradient:
            return None
        entry, key = self._tracker.entry(tensor), internals.node_key(tensor)
        if entry is None or not key:
            return None
        if entry.cell is None or entry.cell.key != key:
            if tensor.is_leaf:
                entry.cell = Cell(key, leaf=weakref.ref(tensor))
                self._receiver.leaves.add(entry.cell)
            else:
                entry.cell = Cell(key, site)
                self._await_gradient(tensor, entry.cell, None, 0)
        cell: Cell = entry.cell
        return cell

    def attach(self, op: Forward, outputs: Sequence[Any]) -> None:
        roots = {}
        for slot, tensor in enumerate(outputs):
            entry = self._tracker.entry(tensor)
            if entry is None or tensor.stop_gradient or tensor.is_leaf:
                continue
            node = internals.node_of(tensor)
            key = 0 if node is None else int(node.node_ptr())
            if key and not any(cell and cell.key == key for cell in op.cells):
                entry.cell, roots[key] = Cell(key, op.site), node
                self._await_gradient(tensor, entry.cell, op, slot)
        if (exits := _exits(op, list(roots.values()))) is not None:
            op.is_hooked = True
            for node, edges in exits:
                _node_hooks.register(node, functools.partial(self._after_node, op, edges))

    def _await_gradient(self, tensor: Any, cell: Cell, maker: Forward | None, slot: int) -> None:
        tensor._register_grad_hook(functools.partial(self._on_gradient, cell, maker, slot))

    def _on_gradient(self, cell: Cell, maker: Forward | None, slot: int, gradient: Any) -> None:
        if not internals.thread.is_unobserved:
            self._safely(self._receiver.arrives, cell, maker, slot, gradient)

    def _after_node(self, op: Forward, edges: list[int | None], given: Any, _: Any) -> Any:
        if not internals.thread.is_unobserved:
            self._safely(lambda: self._receiver.given(op, _along(edges, given)))
        internals.thread.handed_back[:] = given
        return internals.thread.handed_back


def _along(edges: list[int | None], given: Sequence[Any]) -> list[tuple[int, Any]]:
    if len(given) != len(edges):  # An optional input that was left out has a slot, and no edge.
        edges, given = [at for at in edges if at is not None], internals.tensors_in(given)
    pairs = zip(edges, given, strict=True) if len(given) == len(edges) else ()
    return [
        (at, tensor)
        for at, tensor in pairs
        if at is not None and at != _INNER and internals.tensors_in(tensor)
    ]


def _exits(op: Forward, waiting: list[Any]) -> list[tuple[Any, list[int | None]]] | None:
    """The call's nodes that give gradients to its inputs, with the input at each of their edges.

    A call may have made several nodes, as `linear` does. This gives None if one cannot be hooked:
    Paddle fails to take back from a hook a slot with several gradients, such as concat's.
    """
    unmatched = [(at, cell.key) for at, cell in enumerate(op.cells) if cell is not None]
    keys, seen, found = {key for _, key in unmatched}, set[int](), []
    while waiting:
        node, edges = waiting.pop(), list[int | None]()
        if len(seen) > _MOST_NODES or node.name().lower() not in nodes_without_lists():
            return None
        for after in node.next_functions:
            if after is None:
                edges.append(None)
            elif (key := after.node_ptr()) not in keys:
                waiting += [after] * (key not in seen)
                seen.add(key)
                edges.append(_INNER)
            elif pair := next((pair for pair in unmatched if pair[1] == key), None):
                unmatched.remove(pair)
                edges.append(pair[0])
            else:
                return None
        found += [(node, edges)] * any(at not in (None, _INNER) for at in edges)
    return found
