"""Act before SIGTERM kills the process, while to the program the signal seems unhandled."""

from __future__ import annotations

import _thread
import os

from tdbg.launch.inside.wrapping import wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

# Hooks on the module beneath `signal` also reach those who did `from signal import signal`.
_signal: Any = __import__("_signal")


class LastAct:
    """A handler that stands in for the default disposition, and only for that."""

    def __init__(
        self,
        act: Callable[[], None],
        schedule: Callable[[Callable[[], None]], None] = lambda action: action(),
    ) -> None:
        """`schedule` may put off the act, and the death that follows it."""
        self._act, self._schedule = act, schedule
        self._pid = os.getpid()
        self._set = _signal.signal
        self._get = _signal.getsignal
        self._masks: dict[int, set[int]] = {}

    def install(self) -> None:
        wrap(_signal, "signal", self._set_for_program)
        wrap(_signal, "getsignal", lambda get, number: self._disguise(get(number)))
        os.register_at_fork(
            before=self._block, after_in_parent=self._unblock, after_in_child=self._leave_child
        )
        self.arm()

    def arm(self) -> None:
        """A forked child dies at once, unless it calls this because it has something to save."""
        self._pid = os.getpid()
        if self._get(_signal.SIGTERM) == _signal.SIG_DFL:
            try:
                self._set(_signal.SIGTERM, self)
            except ValueError:  # Only the main thread may set a handler.
                return

    def __call__(self, number: int, frame: object) -> None:
        self._set(number, _signal.SIG_DFL)  # First, so that a second signal kills at once.
        try:
            self._schedule(self._act_and_die)
        except RuntimeError:  # There is no thread to be had.
            os.kill(os.getpid(), number)

    def _act_and_die(self) -> None:
        try:
            self._act()
        finally:
            os.kill(os.getpid(), _signal.SIGTERM)

    def _set_for_program(self, set_: Callable[..., object], number: int, handler: object) -> object:
        if (number, handler) == (_signal.SIGTERM, _signal.SIG_DFL) and os.getpid() == self._pid:
            handler = self
        return self._disguise(set_(number, handler))

    def _disguise(self, handler: object) -> object:
        return _signal.SIG_DFL if isinstance(handler, LastAct) else handler

    def _block(self) -> None:
        # Python forgets a signal that its handler catches in the first moments of a child.
        mask = _signal.pthread_sigmask(_signal.SIG_BLOCK, {_signal.SIGTERM})
        self._masks[_thread.get_ident()] = mask

    def _unblock(self) -> None:
        mask = self._masks.pop(_thread.get_ident(), None)
        if mask is not None:
            _signal.pthread_sigmask(_signal.SIG_SETMASK, mask)

    def _leave_child(self) -> None:
        if self._get(_signal.SIGTERM) is self:
            self._set(_signal.SIGTERM, _signal.SIG_DFL)
        self._unblock()
