"""Installs hooks so that they can be removed again, and so that they cannot hurt the program."""

from __future__ import annotations

import contextlib
import functools
import signal
import traceback
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from tdbg.capture.clock import CLOCK
from tdbg.capture.recorder import Recorder
from tdbg.imports import hide_frame, when_imported

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Hooks:
    __slots__ = ("__dict__", "is_active")  # The native logger reads it in place.

    def __init__(self, recorder: Recorder, on_bug: Callable[[Exception], None]) -> None:
        CLOCK.reset()
        self.is_active = True
        self._is_paused = False
        self._on_bug = on_bug
        self._recorder, self._lock = recorder, recorder.lock
        self._undo: list[Callable[[], object]] = []
        # A stop within an op cannot take out the tap, as PyTorch puts back what the op began with.
        self.on_each_removal: Callable[[], object] = lambda: None

    @staticmethod
    def is_bypassed() -> bool:
        """Whether a wrapped function is being called by a compiler, and not by the program."""
        return False

    def safely(self, action: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T | None:
        """Run code of ours under the recorder's lock, and off the clock. Only `Harm` gets out."""
        if self.is_active:
            try:
                with CLOCK, self._lock:
                    return action(*args, **kwargs) if self.is_active else None
            except Exception as error:
                self.on_bug(error)
        return None

    def on_bug(self, error: Exception) -> None:
        """For an exception in code of ours. A signal handler can raise one there that is not."""
        if _is_from_signal_handler(error):
            raise error
        self._on_bug(error)

    def note_warning(self, message: str, file: str, line: int) -> None:
        """NumPy has warned at this line."""
        recorder = self._recorder
        self.safely(lambda: recorder.note(message, recorder.stacks.at_line(file, line)))

    def pause(self) -> None:
        if self.is_active:
            self.is_active, self._is_paused = False, True

    def resume(self) -> None:
        if self._is_paused:
            self.is_active, self._is_paused = True, False

    def stop(self) -> None:
        """Have the hooks do nothing from now on. Unlike `remove`, it suits any thread."""
        self.is_active = self._is_paused = False

    def wrap(
        self, owner: Any, name: str, around: Callable[..., Any], *, even_when_paused: bool = False
    ) -> None:
        """Have `owner.name(...)` call `around(original, ...)`."""
        original, was_own = getattr(owner, name), name in vars(owner)
        is_bypassed = self.is_bypassed

        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            try:
                if is_bypassed() or not (self.is_active or even_when_paused):
                    return original(*args, **kwargs)
                return around(original, *args, **kwargs)
            except Exception as error:
                hide_frame(error)
                if _starts_in(error, around):
                    hide_frame(error)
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
        self.stop()
        self._undo.append(self.on_each_removal)
        while self._undo:
            with contextlib.suppress(Exception):
                self._undo.pop()()


def _is_from_signal_handler(error: Exception) -> bool:
    handlers = [signal.getsignal(number) for number in signal.valid_signals()]
    functions = [getattr(handler, "func", handler) for handler in handlers if callable(handler)]
    codes = {
        getattr(f, "__code__", None) or getattr(type(f).__call__, "__code__", None)
        for f in functions
    }
    return any(frame.f_code in codes for frame, _ in traceback.walk_tb(error.__traceback__))


def _starts_in(error: Exception, function: Callable[..., Any]) -> bool:
    first = error.__traceback__
    return first is not None and first.tb_frame.f_code is function.__code__
