"""The program's own files as Python read them. They may be edited long before their first op."""

from __future__ import annotations

import os
from io import FileIO

from tdbg.supported import FRAMEWORKS

_MOST_BYTES = 64 * 10**6

_files: dict[str, tuple[float, bytes]] = {}
_room = _MOST_BYTES


def keep(module: str, path: str) -> None:
    """Python is about to run this file. It never raises, as it is called within an import."""
    global _room
    try:
        path = os.path.abspath(path)
        is_installed = "site-packages" in path or "dist-packages" in path
        is_installed |= path.startswith(os.path.join(os.path.dirname(os.__file__), ""))
        is_library = module.partition(".")[0] in (*FRAMEWORKS, "tdbg")
        # Reading a pipe would take the program's input.
        if is_installed or is_library or not os.path.isfile(path):
            return
        _room += len(_files.pop(path, (0, b""))[1])
        with FileIO(path) as file:  # A test may have put a mock in place of `open`.
            if (status := os.fstat(file.fileno())).st_size <= _room:
                _files[path] = status.st_mtime, file.readall()
                _room -= status.st_size
    except Exception:
        return


def kept(path: str) -> tuple[float, bytes] | None:
    """When the file had been modified, and its bytes."""
    return _files.get(os.path.abspath(path))
