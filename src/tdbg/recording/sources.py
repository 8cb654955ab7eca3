"""The source files that a recording names."""

from __future__ import annotations

import contextlib
import json
import linecache
import os
import socket
import tokenize
from collections.abc import Sequence
from pathlib import Path

from tdbg.model.location import SourceFile
from tdbg.recording import segment


def snapshot(path: str, *, with_text: bool) -> SourceFile:
    """A file as it is now. Code with no file, such as a notebook's cell, is asked of Python."""
    modified, size, lines = 0.0, 0, []
    with contextlib.suppress(OSError, ValueError, SyntaxError):
        status = os.stat(path)
        modified, size = status.st_mtime, status.st_size
        if with_text:
            with tokenize.open(path) as file:
                lines = file.readlines()
    if with_text and not size:
        lines = linecache.getlines(path)
    return SourceFile(socket.gethostname(), path, modified, size, [s.rstrip("\n") for s in lines])


def write(path: Path, files: Sequence[SourceFile]) -> int:
    return segment.write(path, {}, [segment.deflate(segment.dump_json(files))])


def read(path: Path) -> list[SourceFile]:
    _, (content,) = segment.read(path)
    return [SourceFile(*row) for row in json.loads(segment.inflate(content))]
