"""Whether a module's file still holds the code that runs, as in a notebook it may well not."""

from __future__ import annotations

import contextlib
import os
import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from importlib.machinery import SourceFileLoader
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from tdbg.recording import liveness

_BEGAN = liveness.start_time(os.getpid()) or time.time()
_CLOCK_SLACK = 1  # seconds, as a process's start is known only roughly
_DEEPEST = 6  # classes and decorators around a function


def is_edited(path: str, status: os.stat_result, data: bytes) -> bool:
    """Only a file that was written while this process ran is looked into."""
    if max(status.st_mtime, status.st_ctime) < _BEGAN - _CLOCK_SLACK:
        return False
    if (names := _names_of_module(path)) is None:
        return False
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            whole = compile(data, path, "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError):
        return True
    defined = {each.co_name for each in whole.co_consts if isinstance(each, CodeType)}
    if all(name in names for name in defined if name.isidentifier()):
        # A reload leaves behind what the file no longer defines.
        names = {name: names[name] for name in whole.co_names if name in names}
    running = {*_defined_in(names.values(), _DEEPEST), *_top_levels()}
    running = {code for code in running if code.co_filename == path}
    return not {*map(_with_lines, running)} <= {*map(_with_lines, _within(whole))}


def _names_of_module(path: str) -> dict[str, Any] | None:
    """None too if an import hook, such as pytest's, may have rewritten its code."""
    for module in list(sys.modules.values()):
        if type(module) is ModuleType and (names := vars(module)).get("__file__") == path:
            return dict(names) if type(names.get("__loader__")) is SourceFileLoader else None
    return None


def _defined_in(values: Iterable[Any], depth: int) -> Iterator[CodeType]:
    """By `type`, since `isinstance` would run the code of a proxy."""
    for value in list(values) if depth else ():
        kind, inner = type(value), []
        if kind is FunctionType:
            yield value.__code__
            inner = [vars(value).get("__wrapped__")]
        elif kind in (staticmethod, classmethod):
            inner = [value.__func__]
        elif kind is property:
            inner = [value.fget]
        elif issubclass(kind, type):
            with contextlib.suppress(Exception):
                inner = list(vars(value).values())
        yield from _defined_in(inner, depth - 1)


def _top_levels() -> Iterator[CodeType]:
    """A script's own statements belong to no function."""
    frame: FrameType | None
    for frame in sys._current_frames().values():
        while frame is not None:
            if frame.f_code.co_name == "<module>":
                yield frame.f_code
            frame = frame.f_back


def _within(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _within(constant)


def _with_lines(code: CodeType) -> tuple[object, ...]:
    """Python 3.10 calls two codes equal whose statements are on other lines."""
    return code, *code.co_lines()
