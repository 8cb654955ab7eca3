"""Hooks that neither `torch.compile` nor a function mode of the program's gets to see."""

from __future__ import annotations

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from tdbg.capture import hooks
from tdbg.capture.clock import CLOCK
from tdbg.frameworks.torch import internals

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Hooks(hooks.Hooks):
    is_bypassed = staticmethod(internals.is_compiling)

    def safely(self, action: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T | None:
        if self.is_active:
            try:
                with CLOCK, self._lock, internals.past_function_modes():
                    return action(*args, **kwargs) if self.is_active else None
            except Exception as error:
                self.on_bug(error)
        return None


internals.hide_from_compiler(Hooks.safely)
