"""Put a hook around a function of the standard library, and leave as little trace as can be."""

from __future__ import annotations

import sys

from tdbg.imports import hide_frame

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


def wrap(owner: Any, name: str, hook: Callable[..., Any]) -> None:
    """Make calls of `owner.name(...)` go to `hook(original, ...)`."""
    original = getattr(owner, name)

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        try:
            return hook(original, *args, **kwargs)
        except BaseException as error:
            hide_frame(error)  # This one,
            hide_frame(error)  # and the hook's.
            raise

    # Pickle finds a function by these, as when it is the target of a spawned process.
    wrapper.__module__ = owner.__name__ if isinstance(owner, type(sys)) else __name__
    wrapper.__name__ = wrapper.__qualname__ = name
    wrapper.__doc__ = getattr(original, "__doc__", None)
    setattr(owner, name, wrapper)


def wrap_excepthook(module: Any, hook: Callable[..., Any]) -> None:
    untouched = module.excepthook is module.__excepthook__
    wrap(module, "excepthook", hook)
    if untouched:  # Programs compare the two, and their own hooks fall back on this one.
        module.__excepthook__ = module.excepthook
