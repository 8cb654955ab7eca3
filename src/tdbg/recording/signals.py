"""How the processes of a job tell each other something: by files, and never by a collective."""

from __future__ import annotations

import contextlib
import os
import zlib
from pathlib import Path

from tdbg.recording import folder


def alarm(recording: Path, job: str) -> Path:
    """It exists once a rank has stopped the job."""
    return _marker(recording, f"alarm-{job}")


def has_alarm(recording: Path) -> bool:
    return any(_place(recording).glob(".alarm-*"))


def told(recording: Path) -> Path:
    """It exists once a job's report has been printed."""
    return _marker(recording, "told")


def give(signal: Path) -> None:
    with contextlib.suppress(OSError):
        signal.touch(0o600)


def given_at(signal: Path) -> int | None:
    try:
        # Opening the folder makes an NFS client look again for a name that it has found missing.
        os.close(os.open(signal.parent, os.O_RDONLY))
        return signal.stat().st_mtime_ns
    except OSError:
        return None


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
    return folder.opener(recording).parent


def _marker(recording: Path, name: str) -> Path:
    return _place(recording) / f".{name}"
