"""Have the program's own files kept as Python reads them."""

from __future__ import annotations

import sys

from tdbg import imported
from tdbg.imports import when_imported
from tdbg.launch.inside.wrapping import wrap

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def watch() -> None:
    if sys.argv and not sys.argv[0].startswith("-"):
        imported.keep("__main__", sys.argv[0])
    # Each import of a source file calls this, and is done with it before the module's code runs.
    wrap(sys.modules["_frozen_importlib_external"].SourceFileLoader, "path_stats", _keep)
    when_imported("runpy", _watch_runpy)


def _watch_runpy() -> None:
    """It reads the script of a process that `multiprocessing` has spawned."""

    def read(original: Callable[..., object], *args: str) -> object:
        imported.keep("__main__", args[-1])
        return original(*args)

    if hasattr(runpy := sys.modules["runpy"], "_get_code_from_file"):
        wrap(runpy, "_get_code_from_file", read)


def _keep(path_stats: Callable[..., object], loader: Any, path: str) -> object:
    imported.keep(getattr(loader, "name", ""), path)
    return path_stats(loader, path)
