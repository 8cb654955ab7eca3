"""Takes what capture makes, and has a background thread write it to a part's folder."""

from __future__ import annotations

import collections
import itertools
import threading
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from tdbg.model.columns import Columns
from tdbg.recording import blocks, history
from tdbg.recording.blocks import Packed
from tdbg.recording.history import History
from tdbg.recording.status import Status
from tdbg.sinks.flight import FlightRecorder

FLUSH_SECONDS = 0.4
_MOST_WAITING_STEPS = 10_000


class FileSink:
    """The program's threads only queue. Nothing is on disk until `open` is called."""

    def __init__(self, recording: Path, status: Status) -> None:
        self.status = status
        self.lock = threading.RLock()  # held by whoever writes files
        self.files: FlightRecorder | None = None
        self._recording = recording
        self._queue_budget = min(status.max_disk // 8, status.max_memory // 16)
        self._queue_lock = threading.RLock()
        self._blocks: collections.deque[Packed] = collections.deque()
        self._queued_bytes = 0
        self._history: collections.deque[History] = collections.deque(maxlen=_MOST_WAITING_STEPS)
        self._pins: Collection[int] = ()
        self._new_pins: list[Packed] = []
        self._sources: dict[str, bool] = {}
        self._written_status = ""
        self._open_serial = -1
        self._closing = threading.Event()

    def open(self, tick: Callable[[], None]) -> FlightRecorder:
        """Make the part's folder, and call `tick` from now on whenever a flush is due."""
        if self.files is None:
            stem = self._recording / "parts" / f"rank{self.status.rank}-pid{self.status.pid}"
            for path in itertools.chain([stem], (Path(f"{stem}-{n}") for n in itertools.count(2))):
                try:
                    path.mkdir()
                    break
                except FileExistsError:  # the same process id on another host, or after a restart
                    continue
            self.files = FlightRecorder(path, self.status.max_disk)
            self.flush()
            self._start_thread(tick)
        return self.files

    def close(self) -> None:
        self._closing.set()

    def add_block(self, block: Columns, pins: Collection[int]) -> None:
        packed = blocks.pack(block)
        with self._queue_lock:
            self._blocks.append(packed)
            self._queued_bytes += packed.size
            while self._queued_bytes > self._queue_budget and len(self._blocks) > 1:
                self._queued_bytes -= self._blocks.popleft().size
            self._pins = pins
            self._new_pins = [b for b in [*self._new_pins, packed] if b.serial in pins]

    def add_history(self, step: int, rows: Mapping[str, bytes | bytearray]) -> None:
        with self._queue_lock:
            self._history.append(History.of_step(step, rows))

    def add_source(self, path: str, is_user: bool) -> None:
        with self._queue_lock:
            self._sources[path] = is_user

    def flush(self, open_block: Columns | None = None, *, is_needed: bool = False) -> None:
        """Write what is queued, and the block in progress if one is given."""
        with self.lock:
            if (files := self.files) is None:
                return
            with self._queue_lock:
                closed, steps, pins = list(self._blocks), list(self._history), self._pins
                new_pins, sources = self._new_pins, self._sources
                self._new_pins, self._sources, self._queued_bytes = [], {}, 0
                self._blocks.clear()
                self._history.clear()
            if sources:
                files.add_sources(sources)
            if closed:
                files.add_ops(closed)
                files.set_pins(pins, new_pins)
                if closed[-1].serial >= self._open_serial:
                    files.set_open_block(None)
            if steps:
                files.add_history(history.merge(steps))
            if open_block is not None and open_block.sites:
                files.set_open_block(blocks.pack(open_block), is_needed=is_needed)
                self._open_serial = open_block.serial
            self.flush_status()

    def flush_status(self) -> None:
        with self.lock:
            if self.files is not None and (text := repr(self.status)) != self._written_status:
                self.files.set_status(self.status)
                self._written_status = text

    def _start_thread(self, tick: Callable[[], None]) -> None:
        def run() -> None:
            while not self._closing.wait(FLUSH_SECONDS):
                tick()

        try:
            threading.Thread(target=run, name="tdbg", daemon=True).start()
        except RuntimeError:  # Python is shutting down, and the last flush is about to come.
            self.close()
