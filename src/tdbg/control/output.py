"""What a program prints while a full-screen UI has the terminal."""

from __future__ import annotations

import os
import re
import tempfile
from typing import BinaryIO

_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_PIECE = 2**16


class Output:
    """A file and not a pipe, so that the program never waits for its reader, or dies with it."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile("ab+", buffering=0)  # noqa: SIM115
        self._passed_on = 0

    @property
    def size(self) -> int:
        return os.fstat(self.file.fileno()).st_size

    def last_lines(self, size: int) -> list[str]:
        """Those in its last `size` bytes. Of a progress bar's line, only the latest state."""
        start = max(self.size - size, 0)
        text = os.pread(self.file.fileno(), size, start).decode(errors="replace")
        lines = _COLOURS.sub("", text).removesuffix("\n").split("\n") if text else []
        return [
            line.rstrip("\r").rpartition("\r")[2] for line in lines[bool(start and lines[1:]) :]
        ]

    def pass_on(self, stream: BinaryIO) -> None:
        """Write what has not been written yet, as the program printed it."""
        while piece := os.pread(self.file.fileno(), _PIECE, self._passed_on):
            self._passed_on += len(piece)
            stream.write(piece)
        stream.flush()
