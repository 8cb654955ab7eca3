"""Keeps Python's garbage collector out of the reading of steps."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator

_MANY_OBJECTS = 100_000


@contextlib.contextmanager
def collector_paused(*, defers: bool) -> Iterator[None]:
    """Reading a step makes many objects and no garbage. Collecting would double its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            is_many = gc.get_count()[0] > _MANY_OBJECTS
            if is_many and defers and not gc.get_freeze_count():
                gc.freeze()
                gc.unfreeze()  # That has made them old, without a scan.
            elif is_many:
                gc.collect()  # Once now, or else three times in the midst of later commands.
            gc.enable()
