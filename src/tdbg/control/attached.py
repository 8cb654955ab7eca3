"""The processes that are writing a recording, and were not started by the prompt."""

from __future__ import annotations

import contextlib
import os
import socket
from pathlib import Path

from tdbg.errors import UsageError
from tdbg.recording import folder, status
from tdbg.recording.liveness import is_alive
from tdbg.recording.segment import Damaged


class Attached:
    is_child = False
    exit_status = None

    def __init__(self, recording: Path, rank: int) -> None:
        """Raises a UsageError that says why no program can be attached to."""
        name = folder.shown(recording)
        if recording.stat().st_uid != os.geteuid():
            raise UsageError(f"{name} is another user's. Only the same user can attach.")
        known = {}
        for part in folder.parts(recording):
            try:
                known[part / folder.STATUS] = status.read_status(part / folder.STATUS)
            except FileNotFoundError:
                pass
            except Damaged:
                if folder.rank_by_name(part) == rank:
                    raise
        if any(each.engine == status.LISTENER for each in known.values()):
            raise UsageError(f"`tdbg listen` writes {name}, and cannot pause its clients.")
        running = {p: s for p, s in known.items() if s.ending == "running" and s.rank == rank}
        here = [(s.pid, path) for path, s in running.items() if s.host == socket.gethostname()]
        self._writers = [each for each in here if is_alive(*each)]
        if self._writers:
            return
        if running and not here:
            host = next(iter(running.values())).host
            raise UsageError(f"the program that writes {name} runs on {host}. Attach there.")
        if not known:
            raise UsageError(f"the program that writes {name} has run no op yet, or has ended.")
        if all(each.rank != rank for each in known.values()):
            raise UsageError(f"{name} has no rank {rank}.")
        raise UsageError(f"the program that wrote {name} has ended. Use `tdbg open {name}`.")

    def has_ended(self) -> bool:
        return not any(is_alive(*each) for each in self._writers)

    def send_signal(self, number: int) -> None:
        for pid, written in self._writers:
            with contextlib.suppress(ProcessLookupError):
                if is_alive(pid, written):
                    os.kill(pid, number)
