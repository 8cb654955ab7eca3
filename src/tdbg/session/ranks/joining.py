"""Several launchers of one job, as on several machines, record into one folder."""

from __future__ import annotations

import os
import re
import socket
import time
from collections.abc import Sequence
from pathlib import Path

from tdbg.errors import UsageError
from tdbg.recording import folder, signals

_SIZES = ("WORLD_SIZE", "SLURM_NTASKS", "SLURM_NNODES", "OMPI_COMM_WORLD_SIZE", "PET_NNODES")
_MANY_MACHINES = re.compile(
    r"--(nnodes|num[-_]machines)[= ](?!1(:1)?( |$))|--(node|machine)[-_]rank"
)
_LATEST_START = 3600  # seconds after the first launcher. An older folder is another run's.
_SECONDS_TO_CREATE = 2
_SECONDS_FOR_GUESTS = 10


def create_or_join(out: str | os.PathLike[str] | None, command: Sequence[str]) -> Path:
    """As `folder.create`, but it takes the folder that another launcher of the job has made."""
    try:
        return folder.create(out, command)
    except UsageError:
        path = Path(os.path.expanduser(out or "")).resolve()
        if not out or not _may_join(path, command):
            raise
    signals.give(_own_mark(path))
    return path


def is_guest(recording: Path) -> bool:
    return os.path.exists(_own_mark(recording))


def leave(recording: Path) -> None:
    _own_mark(recording).unlink(missing_ok=True)


def wait_for_guests(recording: Path) -> None:
    """The ranks of a job end together, but not at the same instant."""
    deadline = time.monotonic() + _SECONDS_FOR_GUESTS
    while _has_guests(recording) and time.monotonic() < deadline:
        time.sleep(0.1)


def _has_guests(recording: Path) -> bool:
    if not (guests := signals.guests(recording, socket.gethostname())):
        return False
    from tdbg.control.attached import is_alive

    return any(pid is None or is_alive(pid, mark) for mark, pid in guests.items())


def _own_mark(recording: Path) -> Path:
    return signals.guest(recording, socket.gethostname(), os.getpid())


def _may_join(path: Path, command: Sequence[str]) -> bool:
    is_of_many = bool(_MANY_MACHINES.search(" ".join(command))) or any(
        os.environ.get(name, "1") not in ("", "0", "1") for name in _SIZES
    )
    opener = folder.opener(path)
    deadline = time.monotonic() + _SECONDS_TO_CREATE * (is_of_many and opener.parent.is_dir())
    while True:
        try:
            first_command = folder.manifest(path)["command"]
            pid, _, host = opener.read_text().partition(" ")
            age = time.time() - opener.stat().st_mtime
            break
        except (OSError, UsageError):  # The first launcher may be writing them just now.
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.05)
    if age > _LATEST_START or folder.harm_found(path):
        return False
    if host != socket.gethostname():
        return is_of_many or first_command == list(command)
    from tdbg.control.attached import is_alive

    return is_of_many and pid.isdecimal() and is_alive(int(pid), opener)
