"""Keeps Ctrl-C, and the program's handlers for other requests to end, out of a saving."""

from __future__ import annotations

import contextlib
import signal
from collections.abc import Callable, Iterator
from types import FrameType

from tdbg.notices import say


class _Holder:
    """Takes a handler's place. The first signal waits, and a later one gets through."""

    def __init__(self, handler: Callable[[int, FrameType | None], object]) -> None:
        self.handler = handler
        self.has_come = self.is_due = False

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self.has_come, self.is_due = True, not self.has_come
        if not self.is_due:
            self.handler(number, frame)
        elif number == signal.SIGINT:
            say("saving the recording. Another Ctrl-C gives that up.")


@contextlib.contextmanager
def held() -> Iterator[None]:
    """A handler that had to wait runs at the end. Within another such block, at the end of that."""
    holders: dict[signal.Signals, _Holder] = {}
    with contextlib.suppress(ValueError):  # Handlers interrupt only the main thread.
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if callable(handler := signal.getsignal(number)) and not isinstance(handler, _Holder):
                signal.signal(number, holder := _Holder(handler))
                holders[number] = holder
    is_raising = True
    try:
        yield
        is_raising = False
    finally:
        for number, holder in holders.items():
            signal.signal(number, holder.handler)
        for number, holder in holders.items():
            # `Harm` stops the program anyway, and a traceback would bury its report.
            if holder.is_due and not (is_raising and holder.handler is signal.default_int_handler):
                holder.handler(number, None)
