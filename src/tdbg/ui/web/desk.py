"""The one shell that all requests share, and what the page may know of it at any moment."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterator
from typing import Any

from tdbg.commands.last_resort import last_resort
from tdbg.commands.live import bulletin
from tdbg.commands.live.following import FollowingCursor
from tdbg.commands.progress import Cancelled, Progress
from tdbg.control import writers
from tdbg.errors import UsageError
from tdbg.recording.part import Part
from tdbg.ui.shell import Shell
from tdbg.ui.web.outputs import Outputs

_TICK = 0.2  # seconds between two looks at a program
_REST_PER_LOOK = 10  # A look at many ranks takes long, and requests wait for it.
_FEW_PARTS = 16
_GRACE = 2  # seconds for a cancelled command to return


class Desk:
    """`version` rises whenever what the pages show may have changed."""

    def __init__(self, shell: Shell) -> None:
        """A recording that is still being written gets a shell that follows its program."""
        path, cursor = shell.cursor.job.path, shell.cursor
        self._usual_rank = cursor.chosen_rank
        if shell.live is None and not writers.look(path).is_over:
            shell = Shell(FollowingCursor(path, shell.cursor.registry))
            shell.cursor.against = cursor.against
        self.shell, self.outputs, self.version = shell, Outputs(), 0
        self.following = shell.cursor if isinstance(shell.cursor, FollowingCursor) else None
        shell.cursor.is_confined = shell.cursor.defers_collection = True
        self._lock = threading.RLock()
        self._progress: Progress | None = None
        self._facts = self._read_facts()
        self._live: dict[str, Any] | None = None
        self._reading = 0  # the cursor's, at the present version
        self._closed = threading.Event()
        if self.following is not None:
            self._publish()
            threading.Thread(target=self._follow, daemon=True).start()

    def state(self) -> dict[str, Any]:
        """It never waits for a command."""
        progress, live = self._progress, self._live
        state = self._facts | {"busy": progress and progress.stand._asdict()}
        if live is None or self.following is None:
            return state
        status = {"ended": state["status"], "paused": "paused"}.get(live["state"], "running")
        return state | {"status": status, "live": bulletin.amended(self.following, live)}

    def part_named(self, rank: str | None) -> Part | None:
        """With no name, the rank that was paused last, else the one the server was started at."""
        if rank is None and (following := self.following) is not None:
            if following.pause is not None:
                return None
            if (part := following.last_paused) is not None:
                return part
        rank = self._usual_rank if rank is None else rank
        return None if rank is None else self.shell.cursor.job.roster.find(rank)

    @property
    def usual_part(self) -> Part | None:
        return self.part_named(None) or self.shell.cursor.job.part

    def read_ahead(self) -> None:
        """Reads the step that the page opens at, while the browser is still starting."""
        # Whatever goes wrong is met again by the request that needs the step, which tells of it.
        with contextlib.suppress(Exception), self.working():
            if (step := self._facts["first_step"]) is not None:
                self.shell.cursor.index_of(step)

    def cancel(self) -> None:
        if (progress := self._progress) is not None:
            progress.cancel()

    def note_change(self) -> None:
        """Needs `working`."""
        self.version += 1
        self._reading = self.following.readings if self.following else 0
        self._facts = self._read_facts()

    @contextlib.contextmanager
    def working(self) -> Iterator[None]:
        """One request at a time. Whatever goes wrong in it becomes a UsageError."""
        with self._lock, last_resort():
            self._progress = self.shell.cursor.progress = Progress()
            try:
                yield
            except Cancelled:
                raise UsageError("that was cancelled.") from None
            finally:
                self._progress, self.shell.cursor.progress = None, Progress()
                self._publish()

    def close(self) -> None:
        """The server is about to stop. A program that it steers goes on."""
        self._closed.set()
        self.cancel()
        if self.following is not None and self._lock.acquire(timeout=_GRACE):
            try:
                self.following.close()
            finally:
                self._lock.release()

    def _follow(self) -> None:
        """No request waits for the program, so this is what sees it pause or end."""
        rest = _TICK
        while not self._closed.wait(rest):
            with self._lock:
                start = time.monotonic()
                if not self._closed.is_set():
                    self._publish(looks=True)
                is_large = len(self.shell.cursor.job.parts) > _FEW_PARTS
                rest = max(_TICK, _REST_PER_LOOK * (time.monotonic() - start) * is_large)

    def _publish(self, *, looks: bool = False) -> None:
        """Brings what `state` says up to date with the cursor."""
        if (cursor := self.following) is None:
            return
        try:
            if looks:
                cursor.catch_up()
            if cursor.readings != self._reading:
                self.note_change()
            with cursor.looking_at(None, as_own=True):
                self._live = bulletin.of(cursor)
        except Exception as error:  # The next look may fare better, as after a network's hiccup.
            self._live = bulletin.of_failure(cursor, error)

    def _read_facts(self) -> dict[str, Any]:
        cursor = self.shell.cursor
        with cursor.looking_at(self.part_named(None), as_own=True):
            kept = cursor.any_part.kept_steps if cursor.any_part else []
            return {
                "title": self.shell.title,
                "status": cursor.job.status,
                "version": self.version,
                "steps": cursor.job.steps,
                "ranks": list(cursor.job.roster.by_name) if cursor.rank is not None else [],
                "rank": cursor.rank,
                "kept_steps": kept,
                "first_step": cursor.first_step if kept else None,
            }
