"""Every use of Textual's private API."""

from __future__ import annotations

import codecs
import contextlib
import functools
import os
import signal
import sys
import termios
import tty
import types
from collections.abc import Iterator
from typing import Any, TextIO

from textual import constants, events
from textual.app import App
from textual.drivers import linux_driver
from textual.geometry import Size


@contextlib.contextmanager
def driving(app: App[None], screen: TextIO) -> Iterator[None]:
    """Lets the app run on any thread, draw on `screen`, and leave the process's signals alone."""

    class Driver(_Driver):
        output = screen

    app.driver_class = Driver
    # Textual's stand-ins for them have no descriptor, which `subprocess` and others need.
    app._capture_stdout, app._capture_stderr = sys.stdout, sys.stderr  # type: ignore[assignment]
    with (
        _replaced(linux_driver, "signal", _copy(signal, signal=lambda number, handler: None)),
        _replaced(linux_driver, "getincrementaldecoder", _lenient_decoder),
        # Kitty's protocol would take Ctrl+\ from the kernel. The parser still needs it, for Alt.
        _replaced(linux_driver, "constants", _copy(constants, DISABLE_KITTY_KEY=True)),
    ):
        yield


def take_mouse(app: App[None], is_taken: bool) -> None:
    if isinstance(driver := app._driver, _Driver) and driver._mouse != is_taken:
        driver._disable_mouse_support()
        driver._mouse = is_taken
        driver._enable_mouse_support()


def follow_size(app: App[None]) -> None:
    """In place of SIGWINCH."""
    if isinstance(driver := app._driver, _Driver):
        size = Size(*driver._get_terminal_size())
        if size != app.size:
            app.post_message(events.Resize(size, size))


class _Driver(linux_driver.LinuxDriver):
    output: TextIO

    def __init__(self, app: App[Any], **options: Any) -> None:
        super().__init__(app, **options)
        self._file = self.output  # type: ignore[assignment]

    def start_application_mode(self) -> None:
        """C code that holds the GIL stops the UI too. Then only the kernel's Ctrl+\\ gets out."""
        super().start_application_mode()  # type: ignore[no-untyped-call]
        with contextlib.suppress(termios.error, OSError):
            modes = termios.tcgetattr(self.fileno)
            modes[tty.LFLAG] |= termios.ISIG
            for key in (termios.VINTR, termios.VSUSP):
                modes[tty.CC][key] = os.fpathconf(self.fileno, "PC_VDISABLE")
            termios.tcsetattr(self.fileno, termios.TCSANOW, modes)

    def _get_terminal_size(self) -> tuple[int, int]:
        with contextlib.suppress(OSError):
            columns, lines = os.get_terminal_size(self.output.fileno())
            return columns or 80, lines or 24
        return 80, 24

    def _query_in_band_window_resize(self) -> None:
        """A yes would switch the mouse to pixels, which giving it back would not undo."""


def _lenient_decoder(encoding: str) -> functools.partial[codecs.IncrementalDecoder]:
    """A pasted byte that is not UTF-8 would end the app."""
    return functools.partial(codecs.getincrementaldecoder(encoding), "replace")


def _copy(module: types.ModuleType, **changes: object) -> types.SimpleNamespace:
    return types.SimpleNamespace(**vars(module) | changes)


@contextlib.contextmanager
def _replaced(module: types.ModuleType, name: str, value: object) -> Iterator[None]:
    before = getattr(module, name, None)
    setattr(module, name, value)
    try:
        yield
    finally:
        setattr(module, name, before)
