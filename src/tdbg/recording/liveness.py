"""Whether the process that wrote a file is still there. Only its own host can tell."""

from __future__ import annotations

import contextlib
import os
import socket
import time
from pathlib import Path
from typing import TYPE_CHECKING

from tdbg.recording import folder

if TYPE_CHECKING:  # It loads NumPy, which the launcher does without.
    from tdbg.recording.status import Status

_CLOCK_SLACK = 5  # seconds by which a file server's clock may differ
_LONGEST_SIGNATURE = 1024
_SILENCE = 300  # seconds with no new file, after which a process on another host counts as gone


def sign(path: Path, *, must_be_new: bool = False) -> None:
    """Write a file that names this process."""
    path.touch(0o600, exist_ok=not must_be_new)
    path.write_text(f"{os.getpid()} {socket.gethostname()}")


def signer(path: Path) -> tuple[int, str]:
    """The id and the host of a process. Raises OSError, or ValueError until it has signed."""
    with folder.open_file(path) as file:
        pid, _, host = file.read(_LONGEST_SIGNATURE).decode().partition(" ")
    return int(pid), host


def is_alive(pid: int, written: Path) -> bool:
    """The process that wrote a file. One that started later has only been given its id."""
    if pid <= 0:
        return False
    try:
        os.kill(pid, 0)
    except (OSError, OverflowError):
        return False
    with contextlib.suppress(OSError):
        if _facts(pid)[0] == b"Z":  # Its parent has not waited for it yet.
            return False
        return start_time(pid) < written.stat().st_mtime + _CLOCK_SLACK
    return True


def is_being_written(part: Path, status: Status) -> bool:
    """For a part of another host, it is a guess from the time of its last file."""
    if status.ending != "running":
        return False
    if status.host == socket.gethostname():
        return is_alive(status.pid, part / folder.STATUS)
    try:
        return time.time() - part.stat().st_mtime < _SILENCE
    except OSError:
        return False


def start_time(pid: int) -> float:
    """In seconds since 1970, or 0 where the system does not tell."""
    try:
        ticks = int(_facts(pid)[19])
    except OSError:
        return 0
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + ticks / os.sysconf("SC_CLK_TCK")


def _facts(pid: int) -> list[bytes]:
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].split()
