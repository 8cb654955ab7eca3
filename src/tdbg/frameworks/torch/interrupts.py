"""Ctrl-C skips the hooks that end a module's call or an update, and a program may catch it."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import CodeType, FrameType

from tdbg.frameworks.torch.calls import FORWARD, OPTIMIZER, ThreadState


def leave_ended_calls(thread: ThreadState) -> None:
    """As a module's call begins: if no other is running, those that seem to be have ended."""
    calls = (code for code in _running() if code.co_name == "_call_impl")
    if next(calls, None) and not next(calls, None):
        thread.scope = thread.modules[0][1]
        thread.modules.clear()


def leave_ended_update(thread: ThreadState) -> None:
    if thread.stage == OPTIMIZER and not any(map(_is_step, _running())):
        thread.stage = FORWARD


def _is_step(code: CodeType) -> bool:
    return code.co_name == "wrapper" and code.co_filename.endswith("optimizer.py")


def _running() -> Iterator[CodeType]:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        yield frame.f_code
        frame = frame.f_back
