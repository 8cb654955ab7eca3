"""Whether the process that wrote a file is still there. Only its own host can tell."""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path

_CLOCK_SLACK = 5  # seconds by which a file server's clock may differ


def is_alive(pid: int, written: Path) -> bool:
    """The process that wrote a file. One that started later has only been given its id."""
    if pid <= 0:
        return False
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    with contextlib.suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].split()
        if fields[0] == b"Z":  # Its parent has not waited for it yet.
            return False
        age = time.clock_gettime(time.CLOCK_BOOTTIME) - int(fields[19]) / os.sysconf("SC_CLK_TCK")
        return time.time() - age < written.stat().st_mtime + _CLOCK_SLACK
    return True
