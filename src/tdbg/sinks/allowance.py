"""How much disk a part may take, beside the other processes of its recording.

There are no locks. A process writes down its claim, and only then reads those of the others. So of
two that ask at once, at least one sees the other, and together they never get more than there is.
"""

from __future__ import annotations

import contextlib
import os
import socket
import time
from pathlib import Path

from tdbg.errors import UsageError
from tdbg.recording import folder, liveness, segment

_CLAIM = ".claim"
_SMALLEST_SHARE = 250_000  # what a part gets once the others have used up the disk budget
_SECONDS_PER_PART = 0.1  # between two routine looks at the others, which cost more as they multiply


class Allowance:
    def __init__(self, part: Path, most: int, of_job: int | None) -> None:
        """`of_job` is None if the parts' own limits add up to it, so that none need look around."""
        self._part, self._most, self._of_job = part, most, of_job
        self._host = socket.gethostname()
        self._ended: dict[str, int] = {}  # the sizes of parts that grow no more
        self._claimed, self._fair, self._next_look = 0, most, 0.0

    def ask(self, *, used: int, coming: int | None, least: int = 0) -> int:
        """The budget until the next call, for a part that may grow by `coming` and its own shares.

        With None, it may grow as far as that budget. `least` counts before an even division does.
        """
        budget = min(self._most, max(self._fair, least))
        if self._of_job is not None:
            is_covered = _needed(budget, used, coming) <= self._claimed
            if not is_covered or time.monotonic() >= self._next_look:
                budget = self._claim(self._of_job, used, coming, least)
        return min(budget, max(self._half_of_disk(used), _SMALLEST_SHARE))

    def give_up(self) -> None:
        with contextlib.suppress(OSError):
            (self._part / _CLAIM).unlink()

    def _claim(self, of_job: int, used: int, coming: int | None, least: int) -> int:
        running = len(self._others()) + 1
        self._fair = max(of_job - sum(self._ended.values()), 0) // running
        budget = min(self._most, max(self._fair, least))
        # With room to spare, so that the next few writes need no claim of their own.
        wanted = _needed(budget, used, None if coming is None else coming + budget // 16)
        self._write(max(wanted, used))
        left = of_job - sum(self._others()) - sum(self._ended.values())
        if left < wanted:
            budget = left
        floor = min(_SMALLEST_SHARE, of_job // running, self._most)
        if budget < floor or left < wanted:
            budget = max(budget, floor)
            self._write(max(budget, used))
            self._claimed = 0  # It asks again next time, as others may have made room.
        self._next_look = time.monotonic() + _SECONDS_PER_PART * running
        return budget

    def _write(self, size: int) -> None:
        if size != self._claimed:
            self._claimed = size
            # On a full disk, the mark of a harm must still be tried.
            with contextlib.suppress(OSError), segment.replacing(self._part / _CLAIM) as file:
                segment.write_all(file, f"{size} {os.getpid()} {self._host}".encode())

    def _others(self) -> list[int]:
        """The claims of the parts that may still grow."""
        claims, parts = [], []
        with contextlib.suppress(UsageError):  # Then its own writes fail too, and that is told.
            parts = folder.parts(self._part.parent.parent)
        for part in parts:
            if part != self._part and part.name not in self._ended:
                # A part claims before it writes a status, and gives up after its last.
                has_begun = os.path.exists(part / folder.STATUS)
                if (claim := self._claim_of(part)) is not None:
                    claims.append(claim)
                elif has_begun:
                    self._ended[part.name] = _size(part)
        return claims

    def _claim_of(self, part: Path) -> int | None:
        try:
            with folder.open_file(part / _CLAIM) as file:
                size, pid, host = file.readall().decode().split(" ", 2)
            is_killed = host == self._host and not liveness.is_alive(int(pid), part / _CLAIM)
            return None if is_killed else int(size)
        except (OSError, ValueError):
            return None

    def _half_of_disk(self, used: int) -> int:
        """Of what would be free without this part. The program's checkpoints need room too."""
        with contextlib.suppress(OSError):
            if (disk := os.statvfs(self._part)).f_blocks:  # Some file systems tell no size.
                return (used + disk.f_bavail * disk.f_frsize) // 2
        return self._most


def _needed(budget: int, used: int, coming: int | None) -> int:
    """History, sources and the status keep to shares of their own, of 3/16 in all."""
    return budget if coming is None else min(budget, used + coming + budget * 3 // 16)


def _size(part: Path) -> int:
    total = 0
    with contextlib.suppress(OSError), os.scandir(part) as files:
        for file in files:
            total += file.stat().st_size
    return total
