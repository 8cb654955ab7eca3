"""Paddle turns whatever a hook raises into an OSError, and our hooks let signal handlers run.

Without them, Ctrl-C or a handler's `sys.exit` would reach the program as it is, after the pass.
"""

from __future__ import annotations

import functools
import signal
import threading
from collections.abc import Callable
from typing import Any

# Asking for the handlers of all signals would take as long as a small backward pass.
_USUAL = "SIGINT SIGTERM SIGHUP SIGQUIT SIGALRM SIGUSR1 SIGUSR2 SIGXCPU SIGCHLD"
_SIGNALS = [getattr(signal, name) for name in _USUAL.split() if hasattr(signal, name)]


class _Thread(threading.local):
    raised: BaseException | None = None


_thread = _Thread()


def noting(action: Callable[..., Any], *args: Any) -> Any:
    """Within `passed_on`, what this raises gets past Paddle."""
    try:
        return action(*args)
    except BaseException as error:
        _thread.raised = error
        raise


def passed_on(run: Callable[[], Any]) -> Any:
    """A handler mostly runs as a hook is entered, which no `try` in that hook can cover."""
    stand_ins: dict[int, functools.partial[Any]] = {}
    _thread.raised = None
    try:
        for number in _SIGNALS if threading.current_thread() is threading.main_thread() else ():
            if callable(handler := signal.getsignal(number)):
                stand_ins[number] = stand_in = functools.partial(noting, handler)
                signal.signal(number, stand_in)
        return run()
    except OSError:
        if _thread.raised is None:
            raise
        raise _thread.raised from None
    finally:
        _thread.raised = None
        for number, stand_in in stand_ins.items():
            handler = stand_in.args[0]
            if signal.getsignal(number) == stand_in:  # Otherwise the handler has set another.
                signal.signal(number, handler)
