"""Installs hooks so that they can be removed again, and so that they cannot hurt the program."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from tdbg.capture.recorder import Recorder
from tdbg.frameworks.torch import internals
from tdbg.imports import hide_frame, when_imported

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Hooks:
    def __init__(self, recorder: Recorder, on_bug: Callable[[Exception], None]) -> None:
        self.is_active = True
        self.on_bug = on_bug
        self._lock = recorder.lock
        self._undo: list[Callable[[], object]] = []

    def safely(self, action: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T | None:
        """Run code of ours under the recorder's lock. Only `Harm` gets out."""
        if self.is_active:
            try:
                with self._lock:
                    return action(*args, **kwargs) if self.is_active else None
            except Exception as error:
                self.on_bug(error)
        return None

    def wrap(self, owner: Any, name: str, around: Callable[..., Any]) -> None:
        """Have `owner.name(...)` call `around(original, ...)`."""
        original, was_own = getattr(owner, name), name in vars(owner)

        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            try:
                if internals.is_compiling() or not self.is_active:
                    return original(*args, **kwargs)
                return around(original, *args, **kwargs)
            except Exception as error:
                hide_frame(error)
                hide_frame(error) if _starts_in(error, around) else None
                raise

        def undo() -> None:
            if vars(owner).get(name) is wrapper:  # Otherwise the program has wrapped it in turn.
                setattr(owner, name, original) if was_own else delattr(owner, name)

        setattr(owner, name, wrapper)
        self._undo.append(undo)

    def on_import(self, module: str, install: Callable[[], None]) -> None:
        self._undo.append(when_imported(module, lambda: self.safely(install)))

    def on_removal(self, undo: Callable[[], object]) -> None:
        self._undo.append(undo)

    def remove(self) -> None:
        self.is_active = False
        while self._undo:
            with contextlib.suppress(Exception):
                self._undo.pop()()


def _starts_in(error: Exception, function: Callable[..., Any]) -> bool:
    traceback = error.__traceback__
    return traceback is not None and traceback.tb_frame.f_code is function.__code__


internals.hide_from_compiler(Hooks.safely)
