"""The commands that the user has typed, in this prompt and in earlier ones."""

from __future__ import annotations

import contextlib
import os

from tdbg.commands import settings
from tdbg.recording.segment import replacing

_MOST = 1000


class History:
    """A file that cannot be read or written leaves a history for this prompt alone."""

    def __init__(self) -> None:
        self._path = settings.home() / "history"
        self.lines: list[str] = []
        with contextlib.suppress(OSError):
            saved = self._path.read_text("utf-8-sig", "replace").split("\n")
            self.lines = [line for line in saved if line.strip()][-_MOST:]
            if len(saved) > 2 * _MOST:
                with replacing(self._path) as file:
                    file.write(_encoded(self.lines))

    def add(self, line: str) -> None:
        line = line.strip().replace("\n", " ")
        if not line or self.lines[-1:] == [line]:
            return
        self.lines.append(line)
        with contextlib.suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            # Appended, so that two prompts at once lose none of each other's.
            descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            with open(descriptor, "ab") as file:
                file.write(_encoded([line]))

    def starting_with(self, prefix: str) -> list[str]:
        """The latest first, each once."""
        return list(dict.fromkeys(line for line in reversed(self.lines) if line.startswith(prefix)))


def _encoded(lines: list[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode(errors="replace")
