"""The source files that a recording names."""

from __future__ import annotations

import contextlib
import os
import socket
import stat
from collections.abc import Sequence
from pathlib import Path

from tdbg import imported
from tdbg.model.location import SourceFile
from tdbg.notices import say
from tdbg.recording import edits, folder, segment, typed


def snapshot(path: str) -> SourceFile:
    """A file as Python read it. Code with no file, such as a notebook's cell, is asked of that."""
    modified, size, lines = 0.0, 0, []
    with contextlib.suppress(OSError, ValueError, SyntaxError):
        if (kept := imported.kept(path)) is not None:
            modified, size, lines = kept[0], len(kept[1]), imported.decoded(kept[1])
        elif not os.path.exists(path):
            lines = imported.lines(path)
        else:
            status = os.stat(path)
            modified, size = status.st_mtime, status.st_size
            if stat.S_ISREG(status.st_mode):  # Reading a pipe would take the program's input.
                lines = _lines_that_run(path, status)
    return SourceFile(socket.gethostname(), path, modified, size, [s.rstrip("\n") for s in lines])


def _lines_that_run(path: str, status: os.stat_result) -> list[str]:
    data = Path(path).read_bytes()
    if not edits.is_edited(path, status, data):
        return imported.decoded(data)
    say(
        f"{folder.shown(path)} has changed since it was imported, and the old code still runs. "
        "Its text is left out, and its line numbers are the old ones."
    )
    return []


def pack(file: SourceFile) -> bytes:
    return segment.deflate(segment.dump_json(file))


def write(path: Path, packed: Sequence[bytes]) -> int:
    return segment.write(path, {}, packed)


def read(path: Path) -> list[SourceFile]:
    sections = segment.read(path).sections
    return [typed.decode(SourceFile, segment.load_json(section)) for section in sections]
