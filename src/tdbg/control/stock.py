"""The recordings that lie in a folder, and which of them may be removed."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import shutil
import socket
import time
from datetime import datetime
from pathlib import Path

from tdbg.errors import UsageError
from tdbg.recording import folder, segment, status
from tdbg.recording.liveness import is_alive, signer

_IGNORE = ".gitignore"
_OUR_FILE = re.compile(r"[a-z][a-z0-9-]*\.seg|values-[0-9]+\.safetensors")
_HIDDEN_FOLDERS = (".seats", ".workers")
# A process on another host cannot be asked, and may be hung or suspended for long.
_SILENCE = 24 * 3600
_BEAT = 3  # seconds, within which a program that trains writes again


class Entry:
    def __init__(self, path: Path) -> None:
        """Raises UsageError unless it is surely a recording of ours."""
        self.path, manifest = path, folder.manifest(path)
        if folder.DUMP in manifest or not os.path.isfile(path / folder.MANIFEST):
            raise UsageError(f"{folder.shown(path)} is not a whole recording of tdbg's own.")
        self.command: list[str] = manifest["command"]
        try:
            self.created = datetime.fromisoformat(manifest["created"]).astimezone()
        except (ValueError, OverflowError):
            raise UsageError(f"the recording {folder.shown(path)} has no valid date.") from None

    @functools.cached_property
    def size(self) -> int:
        return folder.size(self.path)

    @property
    def idle_seconds(self) -> float:
        return time.time() - self._written

    @property
    def _written(self) -> float:
        """Files are replaced whole, so each write shows in the time of its folder."""
        times = [self.created.timestamp()]
        for path in folder.parts(self.path):
            with contextlib.suppress(OSError):
                times.append(path.stat().st_mtime)
        return max(times)

    @property
    def is_being_written(self) -> bool:
        writers = []
        with contextlib.suppress(OSError, ValueError):
            pid, host = signer(opener := folder.opener(self.path))
            writers.append((host, pid, opener))
        for path in (part / folder.STATUS for part in folder.parts(self.path)):
            with contextlib.suppress(OSError, UsageError, *segment.MALFORMED):
                if (known := status.read_status(path)).ending == "running":
                    writers.append((known.host, known.pid, path))
        if any(
            is_alive(pid, path) if host == socket.gethostname() else self.idle_seconds < _SILENCE
            for host, pid, path in writers
        ):
            return True
        # A container may have this host's name, and ids of its own. Only its files show it.
        written = self._written
        deadline = time.monotonic() + min(written + _BEAT - time.time(), _BEAT)
        while writers and self._written == written and time.monotonic() < deadline:
            time.sleep(0.05)
        return bool(writers) and self._written != written

    @property
    def obstacle(self) -> str:
        """Why it must not be removed, or nothing."""
        if self.path.is_symlink():
            return f"it is a symbolic link. To remove it, name {os.path.realpath(self.path)}"
        if self.is_being_written:
            return "it is being written"
        for path in self.path.rglob("*"):
            if path.is_symlink() or not _is_ours(path, path.relative_to(self.path).parts):
                return f"it holds {path.relative_to(self.path)}, which tdbg did not write"
        return ""

    def remove(self) -> None:
        """The manifest goes last, so that what is left after a failure can be tried again."""
        path = self.path.resolve()  # A name such as `.` stops working on the way.
        if (path / folder.PARTS).exists():
            shutil.rmtree(path / folder.PARTS)
        (path / _IGNORE).unlink(missing_ok=True)
        (path / folder.MANIFEST).unlink()
        path.rmdir()


def entries(home: Path) -> tuple[list[Entry], list[str]]:
    """The oldest first, and what is wrong with the folders that only look like recordings."""
    try:
        paths = sorted(home.iterdir())
    except FileNotFoundError:
        paths = []
    except OSError as error:
        raise UsageError(f"cannot list {folder.shown(home)}: {error.strerror}.") from None
    found, problems = [], []
    for path in (path for path in paths if os.path.exists(path / folder.MANIFEST)):
        try:
            found.append(Entry(path))
        except UsageError as error:
            problems.append(str(error))
    return sorted(found, key=lambda entry: entry.created), problems


def _is_ours(path: Path, names: tuple[str, ...]) -> bool:
    """`names` lead to it from the recording's folder."""
    if names == (_IGNORE,):
        return path.is_file() and path.read_bytes() in (b"", b"*\n")
    if names[0] != folder.PARTS:
        return names == (folder.MANIFEST,)
    if path.is_dir():
        return path.name in _HIDDEN_FOLDERS if path.name.startswith(".") else len(names) <= 2
    if any(name.startswith(".") for name in names):  # drafts, and word between processes
        return True
    return len(names) == 3 and bool(_OUR_FILE.fullmatch(path.name))
