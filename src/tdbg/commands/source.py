"""Excerpts of the source code in a recording."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from tdbg.commands.links import Links
from tdbg.commands.views import Mark, Source, Text, Tone
from tdbg.model.location import Frame, SourceFile

_MOST_LINES = 4
# The position of such a statement spans its whole body.
_COMPOUND = re.compile(r"\s*(async\s+)?(for|while|with|if|elif|def)\b.*:\s*(#.*)?$")


class Excerpts:
    """With `full`, the user's files outside the working folder go by their whole paths."""

    def __init__(self, files: Mapping[str, SourceFile], working_folder: str, *, full: bool) -> None:
        self._files, self._folder, self._full = files, os.path.join(working_folder, ""), full

    def path(self, file: str) -> str:
        """Such as "train.py", or "torch/optim/adam.py"."""
        path = re.split(r"(?:site|dist)-packages[/\\]", file)[-1].removeprefix(self._folder)
        return self._unique_tail(path) if os.path.isabs(path) and not self._full else path

    def title(self, frame: Frame) -> Text:
        """Such as "train.py:31 in forward"."""
        place = Links(None).line(f"{self.path(frame.file)}:{frame.line}", frame.file, frame.line)
        return place if frame.function in ("", "<module>") else [place, f" in {frame.function}"]

    def code(self, frame: Frame) -> str:
        """Empty if the file's text was not kept."""
        return text[frame.line - 1].strip() if (text := self._lines(frame)) else ""

    def of(self, frame: Frame, label: str, tone: Tone, context: int = 0) -> Source:
        text = self._lines(frame)
        if not text:
            return Source(self.title(frame), [], frame.line, [Mark(0, 0, label, tone)])
        end = frame.line if _COMPOUND.match(text[frame.line - 1]) else frame.end_line
        last = min(max(end, frame.line), frame.line + _MOST_LINES - 1, len(text))
        lines = [(n, text[n - 1]) for n in range(max(frame.line - context, 1), last + 1)]
        while not lines[0][1].strip() and lines[0][0] < frame.line:
            del lines[0]
        marks = [self._mark(frame, label, tone)]
        return Source(self.title(frame), lines, frame.line, marks, last < end)

    def with_marks(self, source: Source, marks: Sequence[tuple[Frame, str]]) -> Source:
        """Adds labels for other expressions of the marked line."""
        more = [self._mark(frame, label, "warn") for frame, label in marks]
        return replace(source, marks=source.marks + more)

    def stack(self, frames: Sequence[Frame]) -> list[Source]:
        """The outermost call first, as Python prints it."""
        calls = [self.of(frame, "", "strong") for frame in reversed(frames)]
        return [replace(call, lines=call.lines[:1], is_cut=False) for call in calls]

    def _lines(self, frame: Frame) -> list[str]:
        file = self._files.get(frame.file)
        return file.lines if file and 0 < frame.line <= len(file.lines) else []

    def _mark(self, frame: Frame, label: str, tone: Tone) -> Mark:
        line = text[frame.line - 1] if (text := self._lines(frame)) else ""
        start, stop = len(line) - len(line.lstrip()), len(line.rstrip())
        if frame.column >= 0:
            start = max(_characters(line, frame.column), start)
            stop = _characters(line, frame.end_column) if frame.end_line == frame.line else stop
        return Mark(start, max(stop, start + 1), label, tone)

    def _unique_tail(self, path: str) -> str:
        """The shortest end of a path that tells it from the recording's other files."""
        parts, others = path.split(os.sep), [other for other in self._files if other != path]
        tails = (os.sep.join(parts[-count:]) for count in range(1, len(parts)))
        return next((t for t in tails if not any(o.endswith(os.sep + t) for o in others)), path)


def _characters(line: str, utf8_bytes: int) -> int:
    return len(line.encode(errors="replace")[:utf8_bytes].decode(errors="ignore"))
