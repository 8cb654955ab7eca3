"""Python runs this first in every process under `tdbg run`, which puts it on PYTHONPATH."""

import os
import sys


def _boot(package_parent: str) -> None:
    # This interpreter may lack tdbg, or have another version. It gets the launcher's, but none of
    # the packages beside it, which may be built for another Python.
    sys.path.insert(0, package_parent)
    try:
        __import__("tdbg")
    finally:
        sys.path.remove(package_parent)
    from tdbg.launch.inside.process import boot

    boot()


_here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _here]
try:
    _boot(os.path.dirname(os.path.dirname(os.path.dirname(_here))))
except Exception as error:
    if sys.stderr is not None:
        sys.stderr.write(f"tdbg: {sys.executable} runs unrecorded: {error!r}\n")

# Give way to the sitecustomize that this one hides. If there is none, `site` expects the error.
del sys.modules[__name__]
__import__(__name__)
