"""The variable by which a process learns that it is to record itself."""

import os

RUN = "_TDBG_RUN"


def unrecorded() -> dict[str, str]:
    """The environment for a Python process of our own, which must not join the user's run."""
    return {name: text for name, text in os.environ.items() if name != RUN}
