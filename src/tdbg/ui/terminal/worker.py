"""The thread that commands run on. It never keeps the user from leaving."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import queue
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from tdbg.commands.progress import Cancelled, Progress
from tdbg.errors import UsageError
from tdbg.ui.terminal.lines import describe

_T = TypeVar("_T")
_Outcome = tuple[Any, BaseException | None]
_GRACE = 2  # seconds for a call to return when the process ends


class Worker:
    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._life = Progress()
        # A daemon, unlike a pool's threads, lets the process end while a command is stuck.
        self._thread = threading.Thread(target=self._serve, name="tdbg-commands", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self, *, is_busy: bool) -> None:
        """Returns at once. A call in progress goes on until it ends, or the process does."""
        self._calls.put(None)
        if is_busy:
            atexit.register(self._end)

    async def call(self, work: Callable[[], _T]) -> _T:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[_Outcome] = loop.create_future()

        def deliver(outcome: _Outcome) -> None:
            if not future.cancelled():
                future.set_result(outcome)

        def attempt() -> None:
            outcome = _attempt(work)
            with contextlib.suppress(RuntimeError):  # The user has left, and the loop is closed.
                loop.call_soon_threadsafe(deliver, outcome)

        self._calls.put(attempt)
        value: _T
        value, error = await future
        if error is not None:
            raise error
        return value

    def _serve(self) -> None:
        with contextlib.suppress(Cancelled), self._life.interruptible():
            for call in iter(self._calls.get, None):
                call()

    def _end(self) -> None:
        """A thread that comes back from PyTorch while Python shuts down aborts the process."""
        self._life.cancel()
        self._thread.join(_GRACE)


def _attempt(work: Callable[[], Any]) -> _Outcome:
    try:
        return work(), None
    except (Exception, Cancelled) as error:
        return None, error
    except BaseException as error:  # A `sys.exit()` in a user's command must not end the UI.
        return None, UsageError(f"the command raised {describe(error)}.")
