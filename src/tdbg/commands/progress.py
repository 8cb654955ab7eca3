"""How far a command has got, and the means to cancel it from another thread."""

from __future__ import annotations

import contextlib
import ctypes
import threading
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

_T = TypeVar("_T")


class Cancelled(BaseException):
    """No `Exception`, so that the user's own filter or command cannot swallow it."""


class Stand(NamedTuple):
    """`total` is 0 where the amount of work is not known."""

    task: str = ""
    done: int = 0
    total: int = 0


class Progress:
    """A front end makes one for each command, and polls `stand`."""

    def __init__(self) -> None:
        self.stand = Stand()
        self.is_cancelled = False
        self._depth = 0
        self._interruptible: int | None = None
        self._lock = threading.RLock()  # A signal handler may cancel on the command's own thread.

    def report(self, task: str, done: int = 0, total: int = 0) -> None:
        if self.is_cancelled:
            raise Cancelled
        if not self._depth:
            self.stand = Stand(task, done, total)

    def track(self, task: str, items: Sequence[_T]) -> Iterator[_T]:
        """What is reported while an item is worked on does not replace this task."""
        for done, item in enumerate(items):
            self.report(task, done, len(items))
            self._depth += 1
            try:
                yield item
            finally:
                self._depth -= 1

    def cancel(self) -> None:
        with self._lock:
            self.is_cancelled = True
            if self._interruptible is not None:
                _raise_in(self._interruptible, Cancelled)
                self._interruptible = None

    @contextlib.contextmanager
    def interruptible(self, is_so: bool = True) -> Iterator[None]:
        """For the user's own code, which reports nothing: `cancel` raises in it, as Ctrl-C does."""
        thread = threading.get_ident()
        with self._lock:
            before, self._interruptible = self._interruptible, thread if is_so else None
        try:
            if self.is_cancelled:
                raise Cancelled
            yield
        finally:
            with self._lock:
                self._interruptible = None if self.is_cancelled else before
                if self.is_cancelled:
                    _raise_in(thread, None)


def _raise_in(thread: int, error: type[BaseException] | None) -> None:
    """None takes back an exception that the thread has not met yet."""
    pending = None if error is None else ctypes.py_object(error)
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), pending)
