"""tdbg: a debugger for tensor programs.

PYTEST_DONT_REWRITE: pytest would warn of a plugin's package that was imported before it started.
"""

from tdbg.errors import Harm, Stopped, UsageError, ValueUnavailable
from tdbg.version import VERSION as __version__

TYPE_CHECKING = False  # Every recorded process imports this module, and `typing` is slow to import.
if TYPE_CHECKING:
    from tdbg.api.capturing import add_tensor_filter, record, step, watch
    from tdbg.api.comparing import diff
    from tdbg.api.dumping import DebugOptions, Dump, TensorWatch, set_dump_callback
    from tdbg.api.graph import Frame, Node, Step, Summary, Tensor
    from tdbg.api.recording import Origin, Recording, open
    from tdbg.api.views import View

__all__ = [
    "DebugOptions",
    "Dump",
    "Frame",
    "Harm",
    "Node",
    "Origin",
    "Recording",
    "Step",
    "Stopped",
    "Summary",
    "Tensor",
    "TensorWatch",
    "UsageError",
    "ValueUnavailable",
    "View",
    "__version__",
    "add_tensor_filter",
    "diff",
    "open",
    "record",
    "set_dump_callback",
    "step",
    "watch",
]

_MODULES = {
    "capturing": ("add_tensor_filter", "record", "step", "watch"),
    "comparing": ("diff",),
    "dumping": ("DebugOptions", "Dump", "TensorWatch", "set_dump_callback"),
    "graph": ("Frame", "Node", "Step", "Summary", "Tensor"),
    "recording": ("Origin", "Recording", "open"),
    "views": ("View",),
}


def load_ipython_extension(shell: object) -> None:
    """IPython calls this for `%load_ext tdbg`."""
    from tdbg.integrations.magic import register

    register(shell)


if not TYPE_CHECKING:  # Or a user's type checker would take any misspelt name for one of ours.

    def __getattr__(name):
        """The rest needs NumPy, which must not load before the program has set its environment."""
        for module, names in _MODULES.items():
            if name in names:
                return getattr(__import__(f"tdbg.api.{module}", fromlist=names), name)
        raise AttributeError(f"module 'tdbg' has no attribute {name!r}")

    def __dir__():
        return __all__
