"""Places in source code."""

from __future__ import annotations

from typing import NamedTuple


class Frame(NamedTuple):
    """One call on a stack. Columns count UTF-8 bytes, and are -1 where Python gives none."""

    file: str
    line: int
    end_line: int
    column: int
    end_column: int
    function: str
    is_user: bool


# The innermost frame comes first.
Stack = tuple[Frame, ...]


def user_frame(stack: Stack) -> Frame | None:
    """The innermost frame of the user's own code."""
    return next((frame for frame in stack if frame.is_user), None)


def ends_in_library(stack: Stack, function: str) -> bool:
    """Whether the innermost frame is of a library's function of that name."""
    return any(frame.function == function and not frame.is_user for frame in stack[:1])


class SourceFile(NamedTuple):
    """A source file as it was during the run. `lines` is empty if its text was not kept."""

    host: str
    path: str
    modified: float
    size: int
    lines: list[str]
