"""The recordings that lie in a folder, and which of them may be removed."""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import socket
import time
from datetime import datetime
from pathlib import Path

from tdbg.errors import UsageError
from tdbg.recording import folder, segment, status
from tdbg.recording.liveness import is_alive, signer

_IGNORE = ".gitignore"
_SUFFIXES = (".seg", ".safetensors")
# A process on another host cannot be asked, and may be hung or suspended for long.
_SILENCE = 24 * 3600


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
        """Files are replaced whole, so each write shows in the time of its folder."""
        times = [self.created.timestamp()]
        for path in folder.parts(self.path):
            with contextlib.suppress(OSError):
                times.append(path.stat().st_mtime)
        return time.time() - max(times)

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
        return any(
            is_alive(pid, path) if host == socket.gethostname() else self.idle_seconds < _SILENCE
            for host, pid, path in writers
        )

    @property
    def obstacle(self) -> str:
        """Why it must not be removed, or nothing."""
        ends = (self.path, *self.path.parents)
        if link := next(filter(os.path.islink, ends), None):
            real = os.path.realpath(self.path)
            return f"{folder.shown(link)} is a symbolic link. To remove it, name {real}"
        if self.is_being_written:
            return "it is being written"
        for path in self.path.rglob("*"):
            if path.is_symlink() or not _is_ours(path.relative_to(self.path).parts, path.is_dir()):
                return f"it holds {path.relative_to(self.path)}, which tdbg did not write"
        return ""

    def remove(self) -> None:
        """The manifest goes last, so that what is left after a failure can be tried again."""
        if (self.path / folder.PARTS).exists():
            shutil.rmtree(self.path / folder.PARTS)
        (self.path / _IGNORE).unlink(missing_ok=True)
        (self.path / folder.MANIFEST).unlink()
        self.path.rmdir()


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


def _is_ours(names: tuple[str, ...], is_folder: bool) -> bool:
    if names[0] != folder.PARTS:
        return names in ((folder.MANIFEST,), (_IGNORE,)) and not is_folder
    if any(name.startswith(".") for name in names):  # drafts, and word between processes
        return True
    return len(names) <= 2 if is_folder else len(names) == 3 and names[2].endswith(_SUFFIXES)
