"""Brings a part's files up to date with a recorder, on a timer and on request.

Locks are taken in one order: the recorder's, then the sink's. The program's threads take the
sink's only while they hold the recorder's, and the timer's thread never holds both. So a signal
handler or an exit hook that starts with the recorder's lock cannot deadlock.
"""

from __future__ import annotations

import _thread
import itertools
import signal
import threading
import time
from collections.abc import Callable
from pathlib import Path

from tdbg.capture.recorder import Recorder
from tdbg.sinks.file import FileSink

_TICK_SECONDS = 0.4  # What is new is written at every second tick.
_OPEN_BLOCK_SECONDS = 0.5  # from which age on the block in progress is written too


class Writer:
    def __init__(
        self,
        recorder: Recorder,
        sink: FileSink,
        on_error: Callable[[Exception], None],
        on_tick: Callable[[], None],
        on_progress: Callable[[bool], None],
    ) -> None:
        """`on_progress` may queue more. It is told whether only the timer is asking."""
        self._recorder, self._sink, self._on_error = recorder, sink, on_error
        self._on_tick, self._on_progress = on_tick, on_progress
        self._last_queued = (-1, 0)
        self._stopped = threading.Event()

    def start(self) -> None:
        # A thread of `threading` would be recorded, and the program could list or join it.
        try:
            _thread.start_new_thread(self._run, ())
        except RuntimeError:  # Python is shutting down, and the last flush is about to come.
            self.stop()

    def stop(self) -> None:
        self._stopped.set()

    def queue_progress(self, *, with_open_block: bool, is_routine: bool = False) -> None:
        """Queued under the recorder's lock, so that an older state never follows a newer one."""
        recorder, status = self._recorder, self._sink.status
        with recorder.lock:
            timeline, log = recorder.timeline, recorder.log
            if with_open_block and log.sites:
                self._sink.set_open_block(timeline.snapshot())
                self._last_queued = log.serial, len(log.sites)
            status.steps, status.first_serial = timeline.step_count, timeline.first_serial
            status.over_memory |= recorder.keeper.fell_short
            if len(status.buffers) != len(recorder.buffers):
                status.buffers = sorted(recorder.buffers)
            self._on_progress(is_routine)

    def write_progress(self) -> Path:
        """Write the blocks that are over, and give the part's folder."""
        self.queue_progress(with_open_block=False)
        with self._sink.writing() as files:
            self._sink.flush()
            return files.path

    def save_values(self) -> None:
        """Write all there is, and the values of the last steps. Needs the recorder's lock."""
        self._recorder.settle_quietly()
        self.queue_progress(with_open_block=True)
        with self._sink.writing() as files:
            files.stop_growing()
            self._sink.flush()
            for leaves in self._recorder.timeline.leaves(with_pinned=False):
                self._sink.status.over_disk |= not files.add_values(leaves)

    def _run(self) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())  # They are the program's.
        try:
            for is_due in itertools.cycle([True, False]):
                if self._stopped.wait(_TICK_SECONDS):
                    return
                self._tick(is_due)
                self._on_tick()
        except Exception as error:
            self._on_error(error)

    def _tick(self, is_due: bool) -> None:
        with self._recorder.lock:
            if self._stopped.is_set():
                return
            log = self._recorder.log
            is_old = time.monotonic() - log.started > _OPEN_BLOCK_SECONDS
            has_grown = self._last_queued != (log.serial, len(log.sites))
            if not (is_due or (is_old and self._last_queued[0] != log.serial)):
                return
            self.queue_progress(with_open_block=is_old and has_grown, is_routine=True)
        self._sink.flush()
