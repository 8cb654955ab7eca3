"""Gradients that are taken outside `jit`, where each op of both passes is a call of its own."""

from __future__ import annotations

import dataclasses
import sys
import threading
from collections.abc import Callable, Set
from typing import Any

import jax

from tdbg.capture.hooks import Hooks
from tdbg.capture.log import OpLog
from tdbg.capture.scribe import Scribe
from tdbg.frameworks.jax import internals
from tdbg.frameworks.jax.calls import Call, Calls
from tdbg.frameworks.jax.places import Place
from tdbg.frameworks.jax.programs import tree_paths
from tdbg.frameworks.jax.training import Training
from tdbg.model.op import Stage

_NEARBY = 32  # nodes


class _Thread(threading.local):
    entry: Place | None = None  # of the pass in progress
    is_backward = False


class EagerPasses:
    def __init__(self, hooks: Hooks, scribe: Scribe, calls: Calls, training: Training) -> None:
        self._hooks, self._scribe, self._calls, self._training = hooks, scribe, calls, training
        self._thread = _Thread()

    def claims(self, call: Call) -> bool:
        """Whether the call is a part of such a pass. If so, it gets its place in that."""
        if (entry := self._thread.entry) is not None:
            is_backward = self._thread.is_backward
            call.place = self._calls.places.of_eager_pass(
                call.place, entry, is_backward=is_backward
            )
            self._scribe.before_op(call.stack)
        return entry is not None

    def vjp(self, vjp: Callable[..., Any], function: Any, *primals: Any, **kwargs: Any) -> Any:
        is_for_grad = sys._getframe(2).f_code.co_name == "value_and_grad_f"
        is_ours = internals.thread.is_ours or self._thread.entry is not None
        if is_ours or not (is_for_grad and internals.is_eager()):
            return vjp(function, *primals, **kwargs)
        if (begun := self._hooks.safely(self._begin, primals)) is None:
            return vjp(function, *primals, **kwargs)
        entry, first_node, names = begun
        loss, pullback, *rest = self._within(
            entry, False, lambda: vjp(function, *primals, **kwargs)
        )

        def backward(seed: Any) -> Any:
            gradients = self._within(entry, True, lambda: pullback(seed))
            self._hooks.safely(self._end, entry, first_node, names, loss, gradients, rest)
            return gradients

        return loss, backward, *rest

    def _within(self, entry: Place, is_backward: bool, action: Callable[[], Any]) -> Any:
        self._thread.entry, self._thread.is_backward = entry, is_backward
        try:
            return action()
        finally:
            self._thread.entry = None

    def _begin(self, primals: tuple[Any, ...]) -> tuple[Place, int, list[str]]:
        recorder, tree = self._scribe.recorder, primals[0] if len(primals) == 1 else primals
        weights = {".".join(("params", *path)): leaf for path, leaf in tree_paths(tree)}
        stack = recorder.stacks.here()
        names = self._training.begin_pass(weights, stack)
        return self._calls.places.of_call(stack), len(recorder.log.sites), names

    def _end(
        self, entry: Place, first_node: int, names: list[str], loss: Any, tree: Any, rest: Any
    ) -> None:
        arrays, read = jax.tree.leaves(tree), self._calls.read
        gradients = {
            f"{name}.grad": read(gradient, entry.stack)
            for name, gradient in zip(names, arrays, strict=False)
            if isinstance(gradient, jax.Array)
        }
        value, log = read(loss, entry.stack), self._scribe.recorder.log
        self._training.end_pass([value], gradients, min(first_node, len(log.sites)))
        self._training.note_gradients(arrays)
        if any(gradient.is_nonfinite for gradient in gradients.values()):
            others = filter(None, map(self._scribe.find, jax.tree.leaves(rest)))
            needed = set(log.ancestors([value, *others]))
            for node in sorted(set(log.ancestors(gradients.values())) - needed):
                if node in log.differentiable:  # JAX computes parts of derivatives ahead.
                    log.stages[node] = Stage.BACKWARD.value
                    log.forwards[node] = _differentiated_by(log, node, needed)
                    site = log.sites[node]
                    log.sites[node] = dataclasses.replace(site, stack=(), related=site.stack)


def _differentiated_by(log: OpLog, node: int, forward_ops: Set[int]) -> int:
    """The last forward op before it at its place."""
    stack = log.sites[node].stack
    earlier = range(node - 1, max(node - _NEARBY, -1), -1)
    return next((at for at in earlier if at in forward_ops and log.sites[at].stack == stack), -1)
