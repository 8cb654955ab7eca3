"""The exceptions that one rank's end causes in the others, and in their launcher."""

from __future__ import annotations

import re
from typing import Literal

_BACKEND = re.compile(r"gloo|nccl|monitoredBarrier", re.IGNORECASE)
_LOST = re.compile(
    r"(closed|reset) by (remote )?peer|broken pipe|remote process exited|ncclRemoteError"
    r"|socket (unexpectedly )?closed|got 0 bytes|read error|connection was likely closed",
    re.IGNORECASE,
)
_TIMEOUT = re.compile(r"timed out|timeout|failed to pass monitoredBarrier", re.IGNORECASE)
_OF_LAUNCHERS = (
    "ChildFailedError",
    "ProcessExitedException",
    "ProcessRaisedException",
    "CalledProcessError",
)


def of_collective(error: BaseException | None) -> Literal["", "lost", "timeout"]:
    if not isinstance(error, RuntimeError):
        return ""
    text = str(error)
    if not (type(error).__name__.startswith("Dist") or _BACKEND.search(text)):
        return ""
    return "lost" if _LOST.search(text) else "timeout" if _TIMEOUT.search(text) else ""


def follows_from_a_stop(error: BaseException) -> bool:
    """Whether it says no more than that some rank has ended."""
    return type(error).__name__ in _OF_LAUNCHERS or bool(of_collective(error))
