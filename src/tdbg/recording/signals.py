"""How the processes of a job tell each other something: by files, and never by a collective."""

from __future__ import annotations

import contextlib
import itertools
import os
import zlib
from pathlib import Path

from tdbg.recording import folder


def new_job(recording: Path, launch: str) -> str:
    """The name that all ranks of a launch arrive at. An earlier one may have looked the same."""
    names = (f"{_short(launch)}-{number}" for number in itertools.count())
    return next(name for name in names if not is_given(alarm(recording, name)))


def alarm(recording: Path, job: str) -> Path:
    """It exists once a rank has stopped the job."""
    return _marker(recording, f"alarm-{job}")


def stopped_jobs(recording: Path) -> list[str]:
    return [path.name.removeprefix(".alarm-") for path in _place(recording).glob(".alarm-*")]


def told(recording: Path, job: str) -> Path:
    """It exists once the ranks have saved, and the user has been told why they stop."""
    return _marker(recording, f"told-{job}")


def give(signal: Path) -> None:
    with contextlib.suppress(OSError):
        signal.touch(0o600)


def is_given(signal: Path) -> bool:
    try:
        # Opening the folder makes an NFS client look again for a name that it has found missing.
        os.close(os.open(signal.parent, os.O_RDONLY))
        return signal.exists()
    except OSError:
        return False


def claim(recording: Path, what: str) -> bool:
    """True for only one of the processes that ask."""
    try:
        _marker(recording, f"said-{_short(what)}").touch(0o600, exist_ok=False)
    except OSError as error:
        return not isinstance(error, FileExistsError)
    return True


def _short(text: str) -> str:
    return f"{zlib.crc32(os.fsencode(text)):08x}"


def _place(recording: Path) -> Path:
    return recording / folder.PARTS


def _marker(recording: Path, name: str) -> Path:
    return _place(recording) / f".{name}"
