"""tdbg: a debugger for tensor programs."""

from tdbg.errors import Harm, UsageError, ValueUnavailable
from tdbg.version import VERSION as __version__

TYPE_CHECKING = False  # Every recorded process imports this module, and `typing` is slow to import.
if TYPE_CHECKING:
    from tdbg.api import Origin, Recording, open, record, step

__all__ = [
    "Harm",
    "Origin",
    "Recording",
    "UsageError",
    "ValueUnavailable",
    "__version__",
    "open",
    "record",
    "step",
]


def __getattr__(name: str) -> object:
    """The rest needs NumPy, which must not load before the program has set up its environment."""
    if name not in __all__:
        raise AttributeError(f"module 'tdbg' has no attribute {name!r}")
    from tdbg import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return __all__
