"""The program's own files as Python read them. They may be edited long before their first op."""

from __future__ import annotations

import io
import os

from tdbg.supported import FRAMEWORKS

_MOST_BYTES = 64 * 10**6

_files: dict[str, tuple[float, bytes]] = {}
_lines: dict[bytes, list[str]] = {}  # not by functools, which the program may not have imported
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
        with io.FileIO(path) as file:  # A test may have put a mock in place of `open`.
            if (status := os.fstat(file.fileno())).st_size <= _room:
                _files[path] = status.st_mtime, file.readall()
                _room -= status.st_size
    except Exception:
        return


def kept(path: str) -> tuple[float, bytes] | None:
    """When the file had been modified, and its bytes."""
    try:
        return _files.get(os.path.abspath(path))
    except OSError:  # The working folder is gone.
        return None


def lines(path: str) -> list[str]:
    """Of a file that was not kept, they are the ones that a traceback would show."""
    import linecache

    if (file := kept(path)) is None:
        return linecache.getlines(path)
    if file[1] not in _lines:
        _lines[file[1]] = decoded(file[1])
    return _lines[file[1]]


def line(path: str, number: int) -> str:
    text = lines(path)
    return text[number - 1] if 1 <= number <= len(text) else ""


def decoded(data: bytes) -> list[str]:
    """Python imports a file whose comments are not in its encoding, which `tokenize` refuses."""
    import tokenize

    valid = io.BytesIO(data.decode(errors="replace").encode())
    try:
        encoding, _ = tokenize.detect_encoding(valid.readline)
    except SyntaxError:
        return []
    return io.TextIOWrapper(io.BytesIO(data), encoding, errors="replace").readlines()
