"""Backward passes: their losses, and the weights that they reach."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from tdbg.capture.judge import Loss
from tdbg.capture.log import Value
from tdbg.frameworks.paddle import internals, interrupts
from tdbg.frameworks.paddle.cells import Cell
from tdbg.frameworks.paddle.gradients import Pass
from tdbg.frameworks.paddle.internals import Tensor, tensors_in, thread
from tdbg.frameworks.paddle.observer import Observer
from tdbg.frameworks.paddle.optimizers import Optimizers
from tdbg.frameworks.paddle.taps import Taps
from tdbg.model.location import Stack


class BackwardPasses:
    def __init__(self, observer: Observer, optimizers: Optimizers) -> None:
        self._observer, self._recorder, self._hooks = observer, observer.recorder, observer.hooks
        self._tracker, self._gradients = observer.tracker, observer.gradients
        self._optimizers = optimizers
        self._leaves: list[weakref.ref[Any]] = []  # of the last pass
        self._returned: tuple[int, dict[str, Value]] = -1, {}  # by the last pass, in that block

    def install(self, taps: Taps) -> None:
        self._recorder.stacks.boundary = _run_engine.__code__
        self._hooks.wrap(internals.core.eager, "run_backward", self._backward)
        self._hooks.wrap(internals.core.eager, "run_partial_grad", self._grad)
        taps.wrap(Tensor, "clear_gradient", self._clear)
        taps.wrap(Tensor, "register_hook", self._register_hook)

    @property
    def leaves(self) -> list[Any]:
        return [leaf for ref in self._leaves if (leaf := ref()) is not None]

    def gradients(self, stack: Stack) -> dict[str, Value]:
        """Those of the last pass, for a program that applies them by hand."""
        serial, returned = self._returned
        if returned and serial == self._recorder.log.serial:
            return returned
        return self._optimizers.gradients(self.leaves, stack)

    def _backward(self, run: Callable[..., Any], roots: Any, *rest: Any) -> Any:
        return self._run(functools.partial(run, roots, *rest), (roots, rest[:1]), None, False)

    def _grad(self, run: Callable[..., Any], roots: Any, wanted: Any, *rest: Any) -> Any:
        creates_graph = len(rest) > 2 and bool(rest[2])
        run = functools.partial(run, roots, wanted, *rest)
        return self._run(run, (roots, rest[:1]), wanted, creates_graph)

    def _run(self, run: Callable[[], Any], start: Any, wanted: Any, creates_graph: bool) -> Any:
        """`start` has the roots, and the gradients that the program gives for them."""
        if thread.is_unobserved:
            return run()
        passes = self._gradients.passes
        depth, outer = len(passes), (thread.stage, thread.scope, thread.differentiated)
        try:
            losses = self._hooks.safely(self._begin, start, wanted is None, creates_graph)
            thread.stage, thread.scope, thread.differentiated = internals.BACKWARD, "", ()
            result = interrupts.passed_on(lambda: _run_engine(run))
            self._hooks.safely(self._collect, wanted, result)
        finally:
            thread.stage, thread.scope, thread.differentiated = outer
            ended = passes[depth:]  # First, or Ctrl-C could leave all later passes within these.
            del passes[depth:], thread.handed_back[:]
            for op in (op for each in ended for op in each.ops):
                op.incoming = {}
        if losses is not None:
            self._hooks.safely(self._end, losses)
        return result

    def _begin(self, start: Any, is_accumulating: bool, creates_graph: bool) -> list[Loss] | None:
        """Gives None for a pass within another, or within a loss, as for a gradient penalty."""
        recorder, stack = self._recorder, self._recorder.stacks.here()
        is_own = not self._gradients.passes and not creates_graph
        is_sure = is_accumulating or not self._optimizers.has_optimizer()
        if is_own:
            self._observer.scribe.before_op(stack)
            recorder.backward_begins(stack, is_sure=is_sure)
        tensors, log = tensors_in(start[0]), recorder.log
        values = [self._tracker.read(tensor, stack) for tensor in tensors]
        cells = list(map(self._observer.cell_of, tensors, values))
        seeds = [self._tracker.read(tensor, stack) for tensor in tensors_in(start[1])]
        self._gradients.begin(Pass(stack, log.serial, is_accumulating, cells), seeds)
        nodes = range(len(log.sites), 0)
        return [Loss(v, log.serial, stack, nodes, is_sure) for v in values] if is_own else None

    def _collect(self, wanted: Sequence[Any] | None, result: Any) -> None:
        gradients, tracker = self._gradients, self._tracker
        now, returned, leaves = gradients.passes[-1], dict[str, Value](), []
        if wanted is None:
            for cell in list(now.parts):
                leaf = cell.leaf() if cell.leaf else None
                gradient = None if leaf is None else leaf._grad_ivar()
                if tensors_in(gradient) and gradients.accumulate(cell, leaf, gradient):
                    leaves.append(leaf)
        for tensor, gradient in zip(wanted or (), result or (), strict=False):
            cell_of = self._observer.cell_of(tensor, tracker.read(tensor, now.stack))
            if cell_of is not None and tensors_in(gradient):
                tracker.bind(gradient, value := gradients.total(cell_of, gradient))
                returned[f"gradient_{len(returned) + 1}"] = value
                leaves += [tensor] * tensor.is_leaf
        if len(gradients.passes) == 1:
            self._leaves = [weakref.ref(leaf) for leaf in leaves]
            self._returned = self._recorder.log.serial, returned

    def _end(self, losses: list[Loss]) -> None:
        recorder, optimizers, leaves = self._recorder, self._optimizers, self.leaves
        optimizers.wake(leaves)
        if not optimizers.has_optimizer():
            recorder.see(optimizers.read_weights(leaves, recorder.stacks.here()))
        entries = filter(None, map(self._tracker.entry, leaves))
        self._observer.trained = {id(entry.memory) for entry in entries}
        recorder.backward_ended(losses)
        if recorder.timeline.wants_census(recorder.timeline.step):
            optimizers.take_census(leaves)

    def _clear(self, clear: Callable[..., Any], tensor: Any, *args: Any, **kwargs: Any) -> Any:
        self._hooks.safely(self._note_cleared, tensor)
        return clear(tensor, *args, **kwargs)

    def _note_cleared(self, tensor: Any) -> None:
        if (gradient := tensor._grad_ivar()) is not None:
            self._tracker.release_gradient(gradient)
        if (entry := self._tracker.entry(tensor)) is not None and entry.cell is not None:
            entry.cell.is_cleared = True

    def _register_hook(self, register: Callable[..., Any], tensor: Any, hook: Any) -> Any:
        hooks = self._hooks
        if (cell := hooks.safely(self._cell_of, tensor)) is None:
            return register(tensor, hook)

        def linked(gradient: Any) -> Any:
            hooks.safely(self._before_hook, cell, gradient)
            result = hook(gradient)
            hooks.safely(self._after_hook, cell, gradient if result is None else result)
            return result

        return register(tensor, linked)

    def _cell_of(self, tensor: Any) -> Cell | None:
        value = self._tracker.read(tensor, self._recorder.stacks.here())
        return self._observer.cell_of(tensor, value)

    def _before_hook(self, cell: Cell, gradient: Any) -> None:
        if self._gradients.passes and tensors_in(gradient):
            self._tracker.bind(gradient, self._gradients.total(cell, gradient))

    def _after_hook(self, cell: Cell, gradient: Any) -> None:
        if self._gradients.passes and tensors_in(gradient):
            value = self._tracker.read(gradient, self._gradients.passes[-1].stack)
            self._gradients.replace(cell, value)


def _run_engine(run: Callable[[], Any]) -> Any:
    """The stacks of the ops in a backward pass end here."""
    return run()
