"""Notices NumPy's warnings of division by zero, overflow and invalid results."""

from __future__ import annotations

import contextlib
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

OnWarning = Callable[[str, str, int], None]  # message, file, line

_WORDING = "NumPy warned: {}"
_KINDS = {"divide by zero": "divide", "overflow": "over", "invalid value": "invalid"}


def watch_shown(on_warning: OnWarning) -> Callable[[], None]:
    """Report those that Python shows: by default, the first at each line. Returns the undo."""
    module: Any = warnings
    show = module._showwarnmsg

    def notice(warning: warnings.WarningMessage) -> None:
        text = str(warning.message)
        if warning.category is RuntimeWarning and text.startswith(tuple(_KINDS)):
            on_warning(_WORDING.format(text), warning.filename, warning.lineno)
        show(warning)

    def undo() -> None:
        if module._showwarnmsg is notice:
            module._showwarnmsg = show

    module._showwarnmsg = notice
    return undo


class _Log:
    def __init__(self, on_warning: OnWarning) -> None:
        self._on_warning = on_warning

    def write(self, text: str) -> None:
        message, frame = text.removeprefix("Warning: ").strip(), sys._getframe(1)
        self._on_warning(_WORDING.format(message), frame.f_code.co_filename, frame.f_lineno)
        warnings.warn(message, RuntimeWarning, stacklevel=2)


@contextlib.contextmanager
def watch_all(on_warning: OnWarning) -> Iterator[None]:
    """Report every one, also where Python's filters would drop it. It is still issued."""
    warning = {kind: "log" for kind in _KINDS.values() if np.geterr()[kind] == "warn"}  # type: ignore[literal-required]
    if np.geterrcall() is not None:
        yield
        return
    with np.errstate(call=_Log(on_warning), **warning):  # type: ignore[arg-type]
        yield
