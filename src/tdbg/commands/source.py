"""Excerpts of the source code in a recording."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from tdbg.commands.views import Source, Tone
from tdbg.model.location import Frame, SourceFile

_MOST_LINES = 4


class Excerpts:
    def __init__(self, files: Mapping[str, SourceFile], working_folder: str) -> None:
        self._files, self._folder = files, os.path.join(working_folder, "")

    def place(self, frame: Frame | None) -> str:
        """Such as "train.py:31", or "torch/optim/adam.py:540"."""
        if frame is None:
            return "an unknown line"
        path = re.split(r"(?:site|dist)-packages[/\\]", frame.file)[-1].removeprefix(self._folder)
        return f"{path}:{frame.line}"

    def of(self, frame: Frame, label: str, tone: Tone, context: int = 0) -> Source:
        file = self._files.get(frame.file)
        text = file.lines if file else []
        is_named = frame.function not in ("", "<module>")
        title = self.place(frame) + (f" in {frame.function}" if is_named else "")
        if not 0 < frame.line <= len(text):
            return Source(title, [], frame.line, 0, 0, label, tone)
        marked = text[frame.line - 1]
        # The position of a `for` statement spans its whole body.
        is_statement = marked.lstrip().startswith(("for ", "while ", "with ", "if "))
        last = (
            frame.line
            if is_statement
            else min(frame.end_line, frame.line + _MOST_LINES - 1, len(text))
        )
        lines = [(n, text[n - 1]) for n in range(max(frame.line - context, 1), last + 1)]
        while not lines[0][1].strip() and lines[0][0] < frame.line:
            del lines[0]
        start, stop = len(marked) - len(marked.lstrip()), len(marked.rstrip())
        if frame.column >= 0:
            start = _characters(marked, frame.column)
            stop = _characters(marked, frame.end_column) if frame.end_line == frame.line else stop
        return Source(title, lines, frame.line, start, max(stop, start + 1), label, tone)


def _characters(line: str, utf8_bytes: int) -> int:
    return len(line.encode(errors="replace")[:utf8_bytes].decode(errors="ignore"))
