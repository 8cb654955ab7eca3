"""Decide the exit status from an exit handler, which Python has no call for."""

import contextlib
import os
import sys


def exit_with(status: int) -> None:
    """Make `status` the exit status, once Python has shut down and flushed every file."""
    exec("")  # Python dies by SIGINT if Ctrl-C ended the last source text that it ran.
    try:
        import ctypes

        libc = ctypes.CDLL(None)
        at_exit = libc["__cxa_atexit"]
        at_exit.argtypes = [ctypes.c_void_p] * 3
        if at_exit(libc["_exit"], status, None) == 0:
            at_exit(libc.fflush, None, None)  # The last one registered runs first.
            return
    except (ImportError, OSError, AttributeError):
        pass
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    os._exit(status)


def keep_death_by_sigint() -> None:
    """Remind Python of an uncaught Ctrl-C. It forgets at any `exec`, and imports make some."""
    with contextlib.suppress(KeyboardInterrupt):
        exec("raise KeyboardInterrupt")
