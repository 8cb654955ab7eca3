"""Runs slow work off the UI's thread, a job at a time and in the order it was asked for."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import time
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from tdbg.commands.progress import Cancelled, Progress
from tdbg.ui.terminal.worker import Worker

# Work that ends within this many seconds shows no progress, and later keys wait for its result.
QUICK = 0.25


class Job(NamedTuple):
    """`run` is called on the UI's thread, and hands what is slow to `Jobs.in_thread`."""

    label: str
    run: Callable[[Progress], Awaitable[None]]


class Running(NamedTuple):
    label: str
    progress: Progress
    since: float

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.since


class Jobs:
    def __init__(self, on_end: Callable[[Job, BaseException | None], None]) -> None:
        self.running: Running | None = None
        self.waiting: collections.deque[Job] = collections.deque()
        self.idle = asyncio.Event()
        self.idle.set()
        self._on_end, self._asked = on_end, asyncio.Event()
        self._worker = Worker()
        self.in_thread = self._worker.call

    def add(self, job: Job) -> None:
        self.waiting.append(job)
        self.idle.clear()
        self._asked.set()

    async def add_and_linger(self, job: Job) -> None:
        """So that a key which follows at once acts on the job's result, if that is quick."""
        self.add(job)
        if self.running is None or self.running.seconds < QUICK:
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self.idle.wait(), QUICK)

    def cancel(self) -> None:
        """What waits is dropped too, since it was typed for a result that will not come."""
        self.waiting.clear()
        if self.running is not None:
            self.running.progress.cancel()

    async def serve(self) -> None:
        self._worker.start()
        try:
            while await self._asked.wait():
                while self.waiting:
                    await self._run(self.waiting.popleft())
                self._asked.clear()
                self.idle.set()
        finally:
            self.cancel()
            self._worker.stop(is_busy=self.running is not None)

    async def _run(self, job: Job) -> None:
        self.running = Running(job.label, Progress(), time.monotonic())
        failure = None
        try:
            await job.run(self.running.progress)
        except (Exception, Cancelled) as error:
            failure = error
        self.running = None
        self._on_end(job, failure)
