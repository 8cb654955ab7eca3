"""Backward passes: their losses, and the weights that they reach."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

import torch

from tdbg.capture.judge import Loss
from tdbg.capture.log import Value
from tdbg.frameworks.torch import internals
from tdbg.frameworks.torch.autograd_nodes import MANY, graph
from tdbg.frameworks.torch.calls import BACKWARD, Call
from tdbg.frameworks.torch.census import Census
from tdbg.frameworks.torch.hooks import Hooks
from tdbg.frameworks.torch.numbering import Numbering
from tdbg.frameworks.torch.observer import Observer
from tdbg.frameworks.torch.ops import tensors_in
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
        self,
        observer: Observer,
        hooks: Hooks,
        optimizers: Optimizers,
        regions: Regions,
        census: Census,
    ) -> None:
        self.leaves: list[torch.Tensor] = []  # of the last pass, until an optimizer has stepped
        self._observer, self._recorder = observer, observer.recorder
        self._returned: tuple[int, list[Value]] = -1, []  # by the last pass, in that block
        self._hooks, self._optimizers, self._regions = hooks, optimizers, regions
        self._numbering, self._census = Numbering(observer), census
        self._walked_at = internals.next_sequence_number()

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
                self._hooks.safely(self._numbering.begin_inner_pass, undo)
                return run(roots, *args, **kwargs)
            creates_graph = len(args) > 2 and bool(args[2])
            is_accumulating = bool(kwargs.get("accumulate_grad"))
            losses = self._hooks.safely(self._begin, roots, creates_graph, is_accumulating)
            self._hooks.safely(self._numbering.begin_pass, roots, undo)
            scope, thread.stage, thread.modules, thread.scope = thread.scope, BACKWARD, [], ""
            try:
                result = run(roots, *args, **kwargs)
            finally:
                thread.stage, thread.modules, thread.scope = stage, modules, scope
        if creates_graph:
            given = [*roots, *tensors_in(args[0])]
            self._hooks.safely(self._numbering.mark_new_nodes, given, result)
        if losses is not None:
            self._hooks.safely(self._end, losses, result)
        return result

    def gradients(self, stack: Stack) -> dict[str, Value]:
        """Those of the last pass, for a program that applies them by hand."""
        serial, returned = self._returned
        if returned and serial == self._recorder.log.serial:
            return {f"gradient_{number}": value for number, value in enumerate(returned, 1)}
        return self._optimizers.gradients(self.leaves, stack)

    def _begin(
        self, roots: Sequence[Any], creates_graph: bool, is_accumulating: bool
    ) -> list[Loss] | None:
        observer, recorder, optimizers = self._observer, self._recorder, self._optimizers
        thread, stack = observer.local.state, recorder.stacks.here()
        observer.backward_thread, thread.backward_call = thread, stack
        tensors = [root for root in roots if isinstance(root, torch.Tensor)]
        is_functional = any(internals.unwrapped(t) is not t and not t.dim() for t in tensors)
        if not is_accumulating and creates_graph and not is_functional:
            return None  # It is a term of a loss, such as a gradient penalty.
        self._walk_now_and_then(roots)
        leaves = []
        if not recorder.has_seen_optimizer_step or not optimizers.has_optimizer():
            leaves = [node.variable for node in graph(roots) if hasattr(node, "variable")]
            optimizers.wake(leaves)
        is_sure = is_accumulating or not optimizers.has_optimizer()
        recorder.backward_begins(stack, is_sure=is_sure)
        self.leaves = [leaf for leaf in leaves if internals.unwrapped(leaf) is leaf]
        if not optimizers.has_optimizer():
            recorder.see(optimizers.read_weights(self.leaves, stack))
        observer.trained = {observer.tracker.find_memory(leaf) for leaf in self.leaves}
        values = [self._unscaled(observer.read(internals.unwrapped(t), stack)) for t in tensors]
        log = recorder.log
        return [Loss(v, log.serial, stack, range(len(log.sites), 0), is_sure) for v in values]

    def _walk_now_and_then(self, roots: Sequence[Any]) -> None:
        """A mode gives each node that runs a Python object, and a walk makes those safe to free."""
        now = internals.next_sequence_number()
        if abs(now - self._walked_at) >= MANY and internals.modes():
            self._walked_at = now
            graph(roots)

    def _end(self, losses: list[Loss], result: Any) -> None:
        self._recorder.backward_ended(losses)
        tensors = (
            map(internals.unwrapped, tensors_in(result)) if losses and losses[0].is_sure else ()
        )
        returned = [self._observer.read(tensor, losses[0].stack) for tensor in tensors]
        self._returned = self._recorder.log.serial, returned
        if self._recorder.timeline.wants_census(self._recorder.timeline.step):
            self._census.take(self.leaves)

    def _unscaled(self, loss: Value) -> Value:
        log = self._recorder.log
        site = log.sites[loss.node]
        is_scaled = (
            site.op == "mul" and site.stack and site.stack[0].file.endswith("grad_scaler.py")
        )
        if not is_scaled:
            return loss
        loss, self._recorder.timeline.conduct.loss_scale = log.inputs_of(loss.node)
        return loss

    def _shield_nodes(self, roots: Sequence[Any], undo: contextlib.ExitStack) -> None:
        for node in graph(roots):
            if (op := _CHANGED_BY_MODES.get(type(node).__name__)) is not None:
                self._shield(node, op, undo)

    def _shield(self, node: Any, op: str, undo: contextlib.ExitStack) -> None:
        calls: list[Call | None] = []

        def before(incoming: Any) -> None:
            calls.append(self._regions.enter(op, incoming))
            self._regions.start(calls[-1])

        def after(outgoing: Any, incoming: Any) -> None:
            if calls and (call := calls.pop()) is not None:
                self._regions.leave(call, outgoing)

        def after_pass() -> None:
            if any(calls):  # The node raised, so its hook was not called.
                self._regions.abandon()

        undo.callback(after_pass)
        undo.callback(node.register_prehook(before).remove)
        undo.callback(node.register_hook(after).remove)
