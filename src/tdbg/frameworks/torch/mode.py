"""The Python engine's dispatch mode, through which every op passes."""

from __future__ import annotations

import contextlib
import os
from typing import TYPE_CHECKING, Any

import torch

from tdbg.capture.clock import CLOCK
from tdbg.frameworks.torch import internals, probing
from tdbg.frameworks.torch.hooks import Hooks
from tdbg.frameworks.torch.observer import Observer
from tdbg.frameworks.torch.ops import known_spec
from tdbg.frameworks.torch.tap import OnFailure, Tap
from tdbg.frameworks.torch.wrappers import has_wrapper
from tdbg.imports import hide_frame

if TYPE_CHECKING:
    from tdbg.frameworks.torch._express import Express

_DETACH = torch.ops.aten.detach.default


def _with_shortcut(observer: Observer) -> Observer | Express:
    if not os.environ.get("TDBG_NO_KERNEL"):
        with contextlib.suppress(ImportError):  # An install without a compiler lacks it.
            from tdbg.frameworks.torch._express import Express

            return Express(observer)
    return observer


class ModeTap(Tap, internals.Mode):
    def __init__(self, observer: Observer, hooks: Hooks, on_failure: OnFailure) -> None:
        internals.Mode.__init__(self)
        Tap.__init__(self, observer, hooks, on_failure)
        observer.quickly = logger = _with_shortcut(observer)
        self._begin, self._end = logger.begin, logger.end
        self._probes, self._gpu_timer = observer.recorder.probes, observer.gpu_timer

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if types and has_wrapper(types):
            return NotImplemented
        hooks, kwargs = self._hooks, kwargs or {}
        call = None
        # Autograd asks a mode for the copies of what it saves, and these are no ops of the program.
        if hooks.is_active and (func is not _DETACH or internals.is_from_dispatcher()):
            try:
                call = self._begin(func, types, args, kwargs)
                if self.pausing is not None and call is not None:
                    with CLOCK:
                        has_new_inputs = self.pausing.before(call, call.tensors)
                    self._observer.start_timing(call)
                    call = self._begin(func, types, args, kwargs) if has_new_inputs else call
                if self._gpu_timer is not None and call is not None:
                    self._gpu_timer.open(call, kwargs)
            except Exception as error:
                hooks.on_bug(error)
        try:
            if call is not None:
                result = call.spec.call(*args, **kwargs)
            elif hooks.is_active and (spec := known_spec(id(func))) and spec.is_composite:
                return self.run_parts(func, args, kwargs)
            else:
                return func(*args, **kwargs)
        except Exception as error:
            if call is None or not hooks.safely(self._on_failure, call, error, args, kwargs):
                hide_frame(error)
                raise
        else:
            if hooks.is_active:
                try:
                    self._end(call, result)
                    if self._probes:
                        probing.show(self._observer, call, result)
                    if self.pausing is not None:
                        with CLOCK:
                            result = self.pausing.after(call, result)
                except Exception as error:
                    hooks.on_bug(error)
            return result
        return self.__torch_dispatch__(func, types, args, kwargs)

    def modes_above(self) -> list[Any] | None:
        return internals.modes_above(self)

    def step_aside(self) -> None:
        internals.remove_mode(self)

    def step_back(self) -> None:
        # Not `__enter__`, which also sets flags that all threads share.
        internals.push_mode(self)

    _follow_thread = step_back

    def _leave_thread(self) -> None:
        self.step_aside()
        # Leaving `inference_mode` turns on the keys of a mode that is gone. This turns them off.
        self.step_back()
        self.step_aside()


internals.hide_from_compiler(ModeTap.__torch_dispatch__)
internals.skip_custom_rules(ModeTap)
