"""Backward passes: their losses, and the weights that they reach."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from tdbg.capture.log import Value
from tdbg.frameworks.torch import internals
from tdbg.frameworks.torch.calls import BACKWARD, Call
from tdbg.frameworks.torch.hooks import Hooks
from tdbg.frameworks.torch.observer import Observer
from tdbg.frameworks.torch.optimizers import Optimizers
from tdbg.frameworks.torch.regions import Regions
from tdbg.model.location import Stack

# Their derivatives take another path under any dispatch mode, which gives other bits.
_CHANGED_BY_MODES = {
    "ProdBackward0": "prod_backward",
    "ProdBackward1": "prod_backward",
    "CumprodBackward0": "cumprod_backward",
    "LinalgEigBackward0": "linalg_eig_backward",
    "MaskedFillBackward1": "masked_fill_backward",
}


class BackwardPasses:
    def __init__(
        self, observer: Observer, hooks: Hooks, optimizers: Optimizers, regions: Regions
    ) -> None:
        self.leaves: list[torch.Tensor] = []  # of the last pass, until an optimizer has stepped
        self._observer, self._recorder = observer, observer.recorder
        self._hooks, self._optimizers, self._regions = hooks, optimizers, regions

    def install(self) -> None:
        engine: Any = torch.autograd.graph._engine_run_backward
        self._recorder.stacks.boundary = engine.__code__
        self._hooks.wrap(torch.autograd, "_engine_run_backward", self._run)

    def _run(self, run: Callable[..., Any], roots: Sequence[Any], *args: Any, **kwargs: Any) -> Any:
        thread = self._observer.local.state
        thread.begin_computing()
        stage, modules = thread.stage, thread.modules
        with contextlib.ExitStack() as undo:
            if self._observer.has_sensitive_backward:
                self._hooks.safely(self._shield_nodes, roots, undo)
            if stage == BACKWARD or internals.current_autograd_node() is not None:
                return run(roots, *args, **kwargs)  # a checkpoint's pass, inside the outer one
            creates_graph = len(args) > 2 and bool(args[2])
            is_accumulating = bool(kwargs.get("accumulate_grad"))
            begun = self._hooks.safely(self._begin, roots, creates_graph, is_accumulating)
            scope, thread.stage, thread.modules, thread.scope = thread.scope, BACKWARD, [], ""
            try:
                result = run(roots, *args, **kwargs)
            finally:
                thread.stage, thread.modules, thread.scope = stage, modules, scope
        if begun is not None:
            self._hooks.safely(self._recorder.backward_ended, *begun)
        return result

    def _begin(
        self, roots: Sequence[Any], creates_graph: bool, is_accumulating: bool
    ) -> tuple[Stack, list[Value], int, int] | None:
        observer, recorder = self._observer, self._recorder
        thread, stack = observer.local.state, recorder.stacks.here()
        observer.backward_thread, thread.backward_call = thread, stack
        tensors = [root for root in roots if isinstance(root, torch.Tensor)]
        self.leaves = []
        if not recorder.has_seen_optimizer_step or not self._optimizers.has_optimizer():
            self.leaves = [node.variable for node in _graph(roots) if hasattr(node, "variable")]
            self._optimizers.wake(self.leaves)
        if not is_accumulating:
            # Gradients asked for by value are a step's own only if nothing else trains.
            is_functional = any(internals.unwrapped(t) is not t and not t.dim() for t in tensors)
            if self._optimizers.has_optimizer() or (creates_graph and not is_functional):
                return None
        recorder.backward_begins(stack)
        self.leaves = [leaf for leaf in self.leaves if internals.unwrapped(leaf) is leaf]
        if not self._optimizers.has_optimizer():
            recorder.see(self._optimizers.read_weights(self.leaves, stack))
        losses = [self._unscaled(observer.read(internals.unwrapped(t), stack)) for t in tensors]
        return stack, losses, recorder.log.serial, len(recorder.log.sites)

    def _unscaled(self, loss: Value) -> Value:
        log = self._recorder.log
        site = log.sites[loss.node]
        is_scaled = (
            site.op == "mul" and site.stack and site.stack[0].file.endswith("grad_scaler.py")
        )
        return log.inputs_of(loss.node)[0] if is_scaled else loss

    def _shield_nodes(self, roots: Sequence[Any], undo: contextlib.ExitStack) -> None:
        for node in _graph(roots):
            if (op := _CHANGED_BY_MODES.get(type(node).__name__)) is not None:
                self._shield(node, op, undo)

    def _shield(self, node: Any, op: str, undo: contextlib.ExitStack) -> None:
        calls: list[Call | None] = []

        def before(incoming: Any) -> None:
            calls.append(self._regions.enter(op, incoming))

        def after(outgoing: Any, incoming: Any) -> None:
            if calls and (call := calls.pop()) is not None:
                self._regions.leave(call, outgoing)

        undo.callback(node.register_prehook(before).remove)
        undo.callback(node.register_hook(after).remove)


def _graph(roots: Sequence[Any]) -> Iterator[Any]:
    waiting = [root.grad_fn if isinstance(root, torch.Tensor) else root.node for root in roots]
    seen = set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            yield node
            waiting += [following for following, _ in node.next_functions]
