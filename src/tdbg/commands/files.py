"""Files that the user asks a command to write."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from tdbg.commands.cursor import Cursor
from tdbg.errors import UsageError

NOT_FROM_THE_PAGE = (
    "the web page cannot write a file. Use `tdbg open -c COMMAND > FILE`, or put the expression in "
    "quotes if `>` was to compare."
)


@contextlib.contextmanager
def writing(cursor: Cursor, name: str, *, appends: bool = False) -> Iterator[BinaryIO]:
    """A file that exists is replaced only once the new content is whole, and keeps its mode.

    A new one is as private as the recording, whose source and data it may hold.
    """
    if cursor.is_confined:
        raise UsageError(NOT_FROM_THE_PAGE)
    try:
        path = Path(os.path.expanduser(name))
        real = path.resolve()
        if real.is_relative_to(cursor.job.path.resolve()) and real.exists():
            raise UsageError(f"cannot write {name}: it is a part of the recording.")
        if appends or not path.is_file():
            with open(path, "ab" if appends else "wb", opener=_private) as file:
                yield file
        else:
            with _replacing(real) as file:
                yield file
    except (OSError, ValueError, RuntimeError) as error:
        why = error.strerror if isinstance(error, OSError) else error
        raise UsageError(f"cannot write {name}: {why}.") from None


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[BinaryIO]:
    open(path, "ab").close()  # A read-only file is refused, as a shell would refuse it.
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=".tdbg-")
    try:
        with open(descriptor, "wb") as file:
            yield file
        shutil.copymode(path, draft)
        os.replace(draft, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)
