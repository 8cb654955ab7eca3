"""A sink that outlasts its folder, which a cleaner of scratch space or the program may remove."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tdbg.errors import UsageError
from tdbg.notices import say
from tdbg.recording import folder, founding, signals
from tdbg.recording.status import Status
from tdbg.sinks.file import FileSink
from tdbg.sinks.flight import FlightRecorder


class LastingSink(FileSink):
    """It begins again at the same path, where the launcher and the other processes look."""

    def __init__(self, recording: Path, status: Status, max_disk_of_job: int) -> None:
        super().__init__(recording, status, max_disk_of_job)
        self._mentioned: dict[str, bool] = {}
        self._has_lost_place = False
        self._manifest: dict[str, Any] | None = None
        with contextlib.suppress(UsageError):
            self._manifest = folder.manifest(recording)

    def open(self) -> None:
        self._manifest = founding.restore(self._recording, self._manifest)
        super().open()

    def add_source(self, path: str, is_user: bool) -> None:
        self._mentioned[path] = is_user
        super().add_source(path, is_user)

    def flush(self) -> None:
        with self._lock, self._in_place():
            super().flush()

    @contextlib.contextmanager
    def writing(self) -> Iterator[FlightRecorder]:
        with self._lock, self._in_place(), super().writing() as files:
            yield files

    @contextlib.contextmanager
    def _in_place(self) -> Iterator[None]:
        if self._files is not None and not self._writers:
            with contextlib.suppress(OSError):  # The write fails too, and tells.
                self._mend(self._files)
        try:
            yield
        except FileNotFoundError:  # It went in the midst of this write.
            if self._files is None or self.status.ending != "running":
                raise

    def _mend(self, files: FlightRecorder) -> None:
        has_part = os.path.isdir(files.path)
        if has_part and os.path.exists(self._recording / folder.MANIFEST):
            return
        name = folder.shown(self._recording)
        try:
            self._manifest = founding.restore(self._recording, self._manifest)
        except FileExistsError:
            if not self._has_lost_place:
                self._has_lost_place = True
                say(f"{name} is now another run's, so steps are checked, but not stored.")
            return
        if has_part:
            return
        files.path.mkdir(folder.PRIVATE)
        self._files = FlightRecorder(files.path, files.budget, self._most_nodes)
        self._written_status = ""
        with self._queue_lock:
            self._queue.pins = self._pins
        for path, is_user in list(self._mentioned.items()):
            super().add_source(path, is_user)
        if signals.claim(self._recording, "begun again"):
            say(f"{name} was removed or moved. It begins again there, without the earlier steps.")
