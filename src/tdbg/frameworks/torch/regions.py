"""Code whose ops are not seen, and that is logged as one node.

That is a compiled graph or a CUDA graph, and the few ops whose bits any dispatch mode would change.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from tdbg.capture.clock import CLOCK
from tdbg.frameworks.torch import internals, probing
from tdbg.frameworks.torch.calls import Call
from tdbg.frameworks.torch.hooks import Hooks
from tdbg.frameworks.torch.observer import Observer
from tdbg.frameworks.torch.ops import CHANGED_BY_MODES, Region, outputs_of, tensors_in
from tdbg.frameworks.torch.pausing import Pausing
from tdbg.frameworks.torch.tap import Tap

_ORDERS_BY_SVD = (2, -2, "nuc")


class Regions:
    def __init__(self, observer: Observer, hooks: Hooks, tap: Tap) -> None:
        self._observer, self._hooks, self._tap = observer, hooks, tap

    def install(self) -> None:
        places = [(torch.linalg, name, f"linalg_{name}") for name in CHANGED_BY_MODES]
        for owner, name, op in [*places, (torch._VF, "nuclear_norm", "nuclear_norm")]:
            self._hooks.wrap(owner, name, self._around_linalg(op))
            internals.tell_torchscript(getattr(owner, name), f"aten::{op}")

    def enter(self, op: str, inputs: Any, written: Sequence[torch.Tensor] = ()) -> Call | None:
        """Step aside, unless a mode is in the way. `leave` must follow unless this gives None.

        The region's time runs from `start` to `stop`.
        """
        if not self._tap.is_first:
            return None
        self._tap.step_aside()
        try:
            tensors = list(tensors_in(inputs))
            call = self._hooks.safely(self._begin, op, tensors, written)
            if call is not None and self._at_gate(lambda pausing: pausing.before(call, tensors)):
                return self._hooks.safely(self._begin, op, tensors, written) or call
        except BaseException:
            self._tap.step_back()
            raise
        if call is None:
            self._tap.step_back()
        return call

    def start(self, call: Call | None) -> None:
        if call is not None and self._hooks.is_active:
            self._observer.start_timing(call)
            if self._observer.gpu_timer is not None:
                self._observer.gpu_timer.open(call, {})

    def stop(self, call: Call) -> None:
        if call.began:
            self._observer.stop_timing(call)

    def leave(self, call: Call, result: Any, *, is_lent: bool = False) -> None:
        """A result that `is_lent` lies in memory that the region takes back at its next call."""
        self.stop(call)
        self._tap.step_back()
        self._hooks.safely(self._end, call, result, is_lent)
        if result is not None:
            self._at_gate(lambda pausing: pausing.after(call, result))

    def abandon(self) -> None:
        """In place of `leave`. Autograd may have put a mode back by itself."""
        if self._tap.modes_above() is None:
            self._tap.step_back()

    def run(
        self,
        op: str,
        run: Callable[[], Any],
        inputs: Any,
        written: Sequence[Any] = (),
    ) -> Any:
        call, result = self.enter(op, inputs, written), None
        try:
            self.start(call)
            result = run()
        finally:
            if call is not None:
                self.leave(call, result)
        return result

    def _at_gate(self, show: Callable[[Pausing], object]) -> object:
        """Not under the recorder's lock, as it may wait for the user."""
        try:
            pausing = self._tap.pausing
            with CLOCK:
                return show(pausing) if pausing is not None and self._hooks.is_active else None
        except Exception as error:
            self._hooks.on_bug(error)
        return None

    def _begin(self, op: str, inputs: list[torch.Tensor], written: Sequence[torch.Tensor]) -> Call:
        observer = self._observer
        call = observer.locate(_region(op), observer.recorder.stacks.here())
        call.inputs = [observer.tracker.read(internals.unwrapped(tensor)) for tensor in inputs]
        call.arguments, call.written, call.tensors = (None,), list(written), []
        for tensor in written:
            observer.tracker.before_write(tensor)
        return call

    def _end(self, call: Call, result: Any, is_lent: bool) -> None:
        observer, tracker = self._observer, self._observer.tracker
        if call.log is not observer.recorder.log:
            call.log, call.inputs, call.forward = observer.recorder.log, [], -1
        for tensor in map(internals.unwrapped, outputs_of(result, call.written)):
            tracker.keep(tensor, tracker.result(tensor, call.site.stack, True), copy=is_lent)
        observer.add(call)
        if observer.recorder.probes:
            probing.show(observer, call, result)

    def _around_linalg(self, op: str) -> Callable[..., Any]:
        def around(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            inputs = list(tensors_in([*args, *kwargs.values()]))
            order = kwargs.get("ord", args[1] if len(args) > 1 else None)
            uses_svd = isinstance(order, int | float | str) and order in _ORDERS_BY_SVD
            if op in ("linalg_norm", "linalg_matrix_norm") and not uses_svd:
                return original(*args, **kwargs)
            # With gradients, PyTorch takes the same path whether or not there is a mode.
            if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in inputs):
                return original(*args, **kwargs)
            return self.run(op, lambda: original(*args, **kwargs), inputs)

        return around


_region = functools.cache(Region)
