"""How the starts of one job share a recording: each takes a seat, which only one can get.

A seat is a file that is made exclusively, which is atomic on NFS too. Seats are never given back,
so a second run of the same command finds its own taken.
"""

from __future__ import annotations

import contextlib
import os
import socket
import time
from pathlib import Path

from tdbg.recording import liveness
from tdbg.recording.launches import Launch

_SEATS = ".seats"
_LATENESS = 60  # seconds by which a process may start after another has ended


def take(parts: Path, launch: Launch) -> bool:
    seats = parts / _SEATS
    seats.mkdir(0o700, exist_ok=True)
    for number in range(launch.starts) if launch.number is None else [launch.number]:
        with contextlib.suppress(FileExistsError):
            liveness.sign(seats / f"{number}-{launch.restart}", must_be_new=True)
            return True
    return False


def give_up(parts: Path) -> None:
    """For a program that could not be started. Raises OSError while others have seats."""
    if (seats := parts / _SEATS).is_dir():
        for seat in seats.iterdir():
            if _holder(seat) == (os.getpid(), socket.gethostname()):
                seat.unlink()
        seats.rmdir()


def is_too_late(parts: Path, launch: Launch, *, has_one_ended: bool) -> bool:
    """Whether a seat that is still free was left by an earlier run of the same command."""
    if not launch.waits_for_others:
        return has_one_ended and time.time() - parts.stat().st_mtime > _LATENESS
    seats = parts / _SEATS
    return has_one_ended or (seats.is_dir() and any(map(_was_killed, seats.iterdir())))


def _was_killed(seat: Path) -> bool:
    pid, host = _holder(seat)
    return host == socket.gethostname() and not liveness.is_alive(pid, seat)


def _holder(seat: Path) -> tuple[int, str]:
    try:
        return liveness.signer(seat)
    except ValueError:  # It has only just been taken.
        return 0, ""
