"""Find out what ended the program, although the interpreter runs it and not we."""

from __future__ import annotations

import _thread
import sys

from tdbg.errors import Harm
from tdbg.launch.inside.peers import follows_from_our_stop
from tdbg.launch.inside.wrapping import wrap, wrap_excepthook

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import FrameType, TracebackType
    from typing import Any

_MAIN_FUNCTIONS = ("<module>", "_run_module_as_main")


class Ending:
    def __init__(self) -> None:
        self._main_thread = _thread.get_ident()
        self._exit_place: TracebackType | None = None
        self._last_exit: tuple[object, FrameType, int] | None = None

    def watch(self) -> None:
        wrap(sys, "exit", self._note_exit)
        if "_sitebuiltins" in sys.modules:  # The built-in exit() and quit().
            wrap(sys.modules["_sitebuiltins"].Quitter, "__call__", self._note_exit)
        wrap_excepthook(sys, _print_unless_harm)

    def error(self) -> BaseException | None:
        """At exit: the exception that ended the program, if one did."""
        uncaught = _uncaught()
        if uncaught is None and self._last_exit is not None:
            code, frame, position = self._last_exit
            if frame.f_lasti == position or _ended_by_reraising(frame):
                return SystemExit(code).with_traceback(self._exit_place)
        return uncaught

    def forget(self) -> None:
        self._last_exit = self._exit_place = None

    def _note_exit(self, exit_: Callable[..., None], /, *args: Any, **kwargs: Any) -> None:
        # Python shows a SystemExit to no hook. So remember where the outermost frame stood: if
        # it never moves on, nobody caught this one.
        try:
            exit_(*args, **kwargs)
        except SystemExit as error:
            if _thread.get_ident() == self._main_thread:
                frame = sys._getframe()
                while frame.f_back is not None:
                    frame = frame.f_back
                if frame.f_code.co_name in _MAIN_FUNCTIONS:
                    self._last_exit = (error.code, frame, frame.f_lasti)
                    self._exit_place = (
                        _traceback_to(sys._getframe(1), error) if error.code else None
                    )
            raise


def _traceback_to(frame: FrameType | None, error: BaseException) -> TracebackType | None:
    """The calls that led to a frame, as the traceback would hold them once it had unwound."""
    link: Any = type(error.__traceback__)
    traceback = None
    while frame is not None:
        traceback = link(traceback, frame, frame.f_lasti, frame.f_lineno)
        frame = frame.f_back
    return traceback


def _print_unless_harm(hook: Callable[..., None], kind: type, *details: object) -> None:
    is_harm = isinstance(kind, type) and issubclass(kind, Harm)  # Its report is already printed.
    if not is_harm and not (details and follows_from_our_stop(details[0])):
        hook(kind, *details)


def _uncaught() -> BaseException | None:
    """Python keeps this whatever the program does to `sys.excepthook`."""
    error: BaseException | None = getattr(sys, "last_value", None)
    traceback = getattr(sys, "last_traceback", None)
    if traceback is None:  # As for a syntax error in the script.
        return error
    # pytest and consoles put there the errors that they have handled.
    frame = traceback.tb_frame
    return error if frame.f_back is None and frame.f_code.co_name in _MAIN_FUNCTIONS else None


def _ended_by_reraising(frame: FrameType) -> bool:
    """Whether the frame's last act was to end a `finally` block, or a bare `raise`."""
    from opcode import opname

    operation, argument = frame.f_code.co_code[frame.f_lasti : frame.f_lasti + 2]
    return opname[operation] == "RERAISE" or (opname[operation], argument) == ("RAISE_VARARGS", 0)
