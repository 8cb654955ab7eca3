"""How the two sides meet: the prompt listens in the recording's folder, and the program calls.

So a program that nobody debugs has no socket. Each side checks that the other is the same user.
"""

from __future__ import annotations

import contextlib
import errno
import os
import select
import socket
import stat
import struct
import sys
from collections.abc import Iterator
from pathlib import Path

from tdbg.control.channel import Channel
from tdbg.errors import UsageError
from tdbg.recording import folder

_CREDENTIALS = struct.Struct("iII")  # process, user, group
_CALL_SECONDS = 1


def call(recording: Path, rank: int) -> Channel | None:
    """The program's side. None unless a prompt of the same user is listening."""
    path = folder.control_socket(recording, rank)
    if not os.path.exists(path):
        return None
    caller = socket.socket(socket.AF_UNIX)
    with contextlib.suppress(OSError), _address(path) as address:
        caller.settimeout(_CALL_SECONDS)
        caller.connect(address)
        if os.stat(path).st_uid == os.geteuid() and _is_same_user(caller):
            return Channel(caller)
    caller.close()
    return None


class Listener:
    """The prompt's side. While it exists, it asks that rank of the run to call."""

    def __init__(self, recording: Path, rank: int) -> None:
        self._path = folder.control_socket(recording, rank)
        self._socket = socket.socket(socket.AF_UNIX)
        try:
            self._bind(recording, rank)
            os.chmod(self._path, stat.S_IRUSR | stat.S_IWUSR)
            self._socket.listen()
        except OSError as error:
            self._socket.close()
            raise UsageError(
                f"cannot make a socket in {folder.shown(recording)}: {error.strerror or error}."
            ) from None

    def accept(self, within: float) -> Channel | None:
        if not select.select([self._socket], [], [], within)[0]:
            return None
        caller, _ = self._socket.accept()
        if _is_same_user(caller):
            return Channel(caller)
        caller.close()
        return None

    def close(self) -> None:
        if self._socket.fileno() >= 0:
            with contextlib.suppress(OSError):
                self._path.unlink()
            self._socket.close()

    def _bind(self, recording: Path, rank: int) -> None:
        with _address(self._path) as address:
            try:
                self._socket.bind(address)
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
                if (other := call(recording, rank)) is not None:
                    other.close()
                    raise UsageError("another prompt is attached to that program.") from None
                self._path.unlink()  # left by a prompt that was killed
                self._socket.bind(address)


@contextlib.contextmanager
def _address(path: Path) -> Iterator[str]:
    """A socket's address holds only about 100 bytes. On Linux, its folder has a short name."""
    if not os.path.isdir("/proc/self/fd"):
        yield os.fspath(path)
        return
    descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}/{path.name}"
    finally:
        os.close(descriptor)


def _is_same_user(connected: socket.socket) -> bool:
    """Where the system does not say, the socket's mode and that of its folder see to it."""
    if sys.platform == "linux":
        given = connected.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        return bool(_CREDENTIALS.unpack(given)[1] == os.geteuid())
    else:
        return True
