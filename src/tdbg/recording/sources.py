"""The source files that a recording names."""

from __future__ import annotations

import contextlib
import io
import linecache
import os
import socket
import stat
import tokenize
from collections.abc import Sequence
from pathlib import Path

from tdbg.model.location import SourceFile
from tdbg.recording import segment, typed


def snapshot(path: str) -> SourceFile:
    """A file as it is now. Code with no file, such as a notebook's cell, is asked of Python."""
    modified, size, lines = 0.0, 0, []
    with contextlib.suppress(OSError, ValueError, SyntaxError):
        try:
            status = os.stat(path)
        except OSError:
            lines = linecache.getlines(path)
        else:
            modified, size = status.st_mtime, status.st_size
            if stat.S_ISREG(status.st_mode):  # Reading a pipe would take the program's input.
                lines = _lines(Path(path).read_bytes())
    return SourceFile(socket.gethostname(), path, modified, size, [s.rstrip("\n") for s in lines])


def _lines(data: bytes) -> list[str]:
    """Python imports a file whose comments are not in its encoding, which `tokenize` refuses."""
    valid = io.BytesIO(data.decode(errors="replace").encode())
    encoding, _ = tokenize.detect_encoding(valid.readline)
    return io.TextIOWrapper(io.BytesIO(data), encoding, errors="replace").readlines()


def pack(file: SourceFile) -> bytes:
    return segment.deflate(segment.dump_json(file))


def write(path: Path, packed: Sequence[bytes]) -> int:
    return segment.write(path, {}, packed)


def read(path: Path) -> list[SourceFile]:
    sections = segment.read(path).sections
    return [typed.decode(SourceFile, segment.load_json(section)) for section in sections]
