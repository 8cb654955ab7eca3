"""Keeps a prompt up to date with a recording that `tdbg listen` is writing."""

from __future__ import annotations

from tdbg.commands.cursor import Cursor
from tdbg.control import writers
from tdbg.recording import folder


class Follower:
    def __init__(self, cursor: Cursor) -> None:
        self._cursor, self._read = cursor, writers.Writers()
        self._own_step: int | None = None  # where it has put the cursor

    @classmethod
    def of(cls, cursor: Cursor) -> Follower | None:
        if not folder.is_of_listener(cursor.job.manifest):
            return None
        return None if writers.look(cursor.job.path).is_over else cls(cursor)

    @property
    def is_over(self) -> bool:
        return self._read.is_over and self._read.has_ops

    def is_behind(self) -> bool:
        """It is quick, and any thread may ask."""
        return not self.is_over and writers.look(self._cursor.job.path) != self._read

    def catch_up(self) -> None:
        """A user who has gone to a step stays there."""
        cursor = self._cursor
        if cursor.stepper is not None or self.is_over:
            return
        if (seen := writers.look(cursor.job.path)) == self._read:
            return
        self._read = seen
        has_chosen = self._own_step is not None and cursor.position != self._own_step
        cursor.reload()
        if not has_chosen and cursor.any_part is not None and cursor.any_part.kept_steps:
            cursor.go_to(step := cursor.first_step)
            self._own_step = step
