"""For what the reader's checks let through: content that is well formed and makes no sense."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

from tdbg.errors import UsageError


@contextlib.contextmanager
def last_resort() -> Iterator[None]:
    """Any other exception becomes a UsageError of one line, unless TDBG_DEBUG is set."""
    try:
        yield
    except Exception as error:
        if isinstance(error, MemoryError):
            raise UsageError("there is not enough memory for that.") from None
        if isinstance(error, UsageError | BrokenPipeError) or os.environ.get("TDBG_DEBUG"):
            raise
        raise UsageError(
            "the recording is damaged, or this is a bug in tdbg "
            f"({type(error).__name__}: {error}). TDBG_DEBUG=1 shows where."
        ) from error
