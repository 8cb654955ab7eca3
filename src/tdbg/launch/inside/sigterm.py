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
_SECONDS_FOR_MAIN_THREAD, _SECONDS_TO_ACT = 0.5, 25
_SECONDS_OF_ECHO = 1  # A scheduler signals each process, and a launcher passes that on once more.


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
        self._has_begun = False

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

    def act_even_if_stuck(self) -> None:
        """Python runs no handler while the main thread waits in C, as it does in a collective.

        `faulthandler` has a handler in C, whose output wakes a thread that acts in its place.
        """
        import faulthandler

        if self._get(_signal.SIGTERM) is self:
            waking, written = os.pipe()
            os.set_blocking(written, False)
            faulthandler.unregister(_signal.SIGTERM)  # A forked child has its parent's.
            faulthandler.register(_signal.SIGTERM, written, all_threads=False, chain=True)
            _thread.start_new_thread(self._stand_in, (waking,))

    def _stand_in(self, waking: int) -> None:
        import time

        _signal.pthread_sigmask(_signal.SIG_BLOCK, _signal.valid_signals())
        while not self._has_begun:
            try:
                os.read(waking, 1 << 16)
            except OSError:  # The program has closed all its descriptors.
                return
            time.sleep(_SECONDS_FOR_MAIN_THREAD)
            if not self._has_begun and self._get(_signal.SIGTERM) is self:
                self._has_begun = True
                self._disarm()
                _thread.start_new_thread(self._schedule, (self._act_and_die,))
                time.sleep(_SECONDS_TO_ACT)  # A device that waits for a collective is never read.
                os.kill(os.getpid(), _signal.SIGTERM)

    def __call__(self, number: int, frame: object) -> None:
        if self._has_begun:
            return
        self._has_begun = True
        try:
            self._mute_program()
            _thread.start_new_thread(self._disarm, (_SECONDS_OF_ECHO,))
            self._schedule(self._act_and_die)
        except BaseException:  # There is no thread to be had, or a handler was too quick for us.
            self._die()

    def _mute_program(self) -> None:
        """But for us it would be dead. A DataLoader's handler raises when its workers die too."""
        for number in _signal.valid_signals() - {_signal.SIGTERM}:
            if callable(self._get(number)):
                is_impatient = number == _signal.SIGINT
                self._set(number, _signal.SIG_DFL if is_impatient else lambda *_: None)

    def _disarm(self, after: float = 0) -> None:
        """From then on, another signal kills at once."""
        import time

        time.sleep(after)
        try:
            self._set(_signal.SIGTERM, _signal.SIG_DFL)
        except ValueError:  # Python lets only the main thread do that.
            import ctypes

            ctypes.CDLL(None).signal(_signal.SIGTERM, ctypes.c_void_p(_signal.SIG_DFL))

    def _act_and_die(self) -> None:
        try:
            self._act()
        finally:
            self._die()

    def _die(self) -> None:
        self._disarm()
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
