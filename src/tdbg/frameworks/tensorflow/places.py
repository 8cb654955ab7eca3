"""Where in the program an op was run or traced."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Iterable
from types import FrameType
from typing import Any

from tdbg.capture.stacks import Place, Stacks
from tdbg.frameworks.tensorflow import internals
from tdbg.frameworks.tensorflow.notes import notes_of
from tdbg.model.location import Frame, Stack

_MOST_STACKS = 100_000
_BACKWARD_ENTRIES = ("imperative_grad.py", "gradients_util.py")
_TRACING_ENTRIES = ("tracing_compilation.py", "wrap_function.py")
_GENERATED = "__autograph_generated_file"
# These frames only pass a call on.
_PLUMBING = tuple(
    os.path.join(internals.FOLDER, "python", name)
    for name in ("autograph", "eager", "framework", "util", os.path.join("ops", "gen_"))
)

# The lines that AutoGraph's code was made from. That code outlives a recording.
_origins: dict[tuple[str, int], Place] = {}


def note_conversion(source_map: Any) -> None:
    for line, origin in source_map.items():
        place = origin.loc.filename, origin.loc.lineno, origin.function_name or ""
        _origins[line.filename, line.lineno] = place


def note_earlier_conversions() -> None:
    for factories in list(internals.autograph._TRANSPILER._cache._cache.values()):
        for factory in factories.values():
            note_conversion(factory.source_map)


def places_behind(frame: FrameType, line: int) -> Iterable[Place]:
    origin = _origins.get((frame.f_code.co_filename, line))
    return [origin] if origin else []


def calls_here() -> list[Place]:
    calls = traceback.walk_stack(sys._getframe(1))
    return [(frame.f_code.co_filename, line, frame.f_code.co_name) for frame, line in calls]


def _calls_of(op: Any) -> list[Place]:
    return [(call.filename, call.lineno, call.name) for call in list(op.traceback or ())[::-1]]


class Places:
    """Equal stacks are one object."""

    def __init__(self, stacks: Stacks) -> None:
        self._stacks = stacks
        self.ticket = object()  # Stands for the recording on a graph, which can outlive it.
        self._frames: dict[Place, Frame | None] = {}
        self._equal: dict[Stack, Stack] = {}
        self._derived: dict[tuple[Any, ...], tuple[Stack, Stack, Stack]] = {}

    def of_eager(self, stack: Stack, *, is_backward: bool) -> Stack:
        """The stack of a backward op ends where its pass began."""
        key = id(stack), is_backward
        if key not in self._derived:
            frames = []
            for frame in stack:
                if is_backward and frame.file.endswith(_BACKWARD_ENTRIES):
                    break
                frames += [frame] * _is_telling(frame.file)
            self._remember(key, stack, (), tuple(frames))
        return self._derived[key][2]

    def of_op(self, op: Any, *, is_backward: bool) -> Stack:
        """The calls that traced it, within its function."""
        stacks = notes_of(op.graph).stacks
        if (known := stacks.get(op.name)) is None or known[0] is not self.ticket:
            known = stacks[op.name] = self.ticket, *self.of_calls(_calls_of(op))
        return known[2] if is_backward else known[1]

    def of_calls(self, calls: Iterable[Place]) -> tuple[Stack, Stack]:
        """Those within the traced function, and those within a backward pass."""
        frames: list[Frame] = []
        within_pass = None
        for file, line, function in calls:
            if file.endswith(_TRACING_ENTRIES):
                break
            if within_pass is None and file.endswith(_BACKWARD_ENTRIES):
                within_pass = len(frames)
            if frame := self._frame(_origins.get((file, line)) or (file, line, function)):
                frames.append(frame)
        whole, part = tuple(frames), tuple(frames[:within_pass])
        return self._equal.setdefault(whole, whole), self._equal.setdefault(part, part)

    def joined(self, inner: Stack, outer: Stack) -> Stack:
        key = id(inner), id(outer), None
        if key not in self._derived:
            for frame in inner:  # It may have been traced during an earlier recording.
                self._stacks.mention(frame.file)
            self._remember(key, inner, outer, inner + outer)
        return self._derived[key][2]

    def _remember(self, key: tuple[Any, ...], one: Stack, other: Stack, made: Stack) -> None:
        if len(self._derived) > _MOST_STACKS:
            self._derived, self._equal = {}, {}
        self._derived[key] = one, other, self._equal.setdefault(made, made)

    def _frame(self, place: Place) -> Frame | None:
        if place not in self._frames:
            is_shown = _is_telling(place[0]) and not self._stacks.is_ours(place[0])
            self._frames[place] = self._stacks.at_line(*place) if is_shown else None
        return self._frames[place]


def _is_telling(path: str) -> bool:
    return not path.startswith(_PLUMBING) and _GENERATED not in path
