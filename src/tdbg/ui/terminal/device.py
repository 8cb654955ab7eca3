"""Keeps the terminal for the UI alone, and gives it back in order however the UI ends."""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from typing import IO, TextIO

from tdbg.notices import flush_output

_OUT, _ERROR = 1, 2
_LATEST = 8192  # bytes of new prints that are looked at
# No mouse, focus reports or bracketed paste; wrapping, the main screen and the caret.
_RESET = "\x1b[?1000;1003;1015;1006;1004;2004l\x1b[?7h\x1b[?1049l\x1b[?25h\x1b[m"


class Device:
    """The terminal, and what the process has printed in its stead."""

    def __init__(self, screen: TextIO, spool: IO[bytes]) -> None:
        self.screen, self._spool, self._seen = screen, spool, 0

    def new_prints(self) -> list[str]:
        flush_output()
        size = os.fstat(self._spool.fileno()).st_size
        start, self._seen = max(self._seen, size - _LATEST), size
        text = os.pread(self._spool.fileno(), size - start, start).decode(errors="replace")
        return [line for line in text.splitlines() if line.strip()]


@contextlib.contextmanager
def held() -> Iterator[Device]:
    """What Python, C code or a child process prints meanwhile comes out afterwards."""
    flush_output()
    with (
        open(os.dup(_OUT), "w", encoding="utf-8", errors="replace") as screen,
        tempfile.TemporaryFile(buffering=0) as spool,
        _reset_on_death(screen),
    ):
        try:
            with _diverted(_OUT, spool), _diverted(_ERROR, spool):
                yield Device(screen, spool)
        finally:
            spool.seek(0)
            with contextlib.suppress(OSError):
                shutil.copyfileobj(spool, screen.buffer)


@contextlib.contextmanager
def _diverted(descriptor: int, spool: IO[bytes]) -> Iterator[None]:
    if not os.isatty(descriptor):
        yield
        return
    original = os.dup(descriptor)
    os.dup2(spool.fileno(), descriptor)
    try:
        yield
    finally:
        flush_output()
        os.dup2(original, descriptor)
        os.close(original)


@contextlib.contextmanager
def _reset_on_death(screen: TextIO) -> Iterator[None]:
    """After a kill or a crash, no code of ours runs. So a shell waits for our pipe to close."""
    try:
        watcher = subprocess.Popen(
            ["/bin/sh", "-c", 'read -r line || printf %s "$0"', _RESET],
            stdin=subprocess.PIPE,
            stdout=screen,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    except OSError:
        watcher = None
    try:
        yield
    finally:
        if watcher is not None:
            watcher.communicate(b"\n")
