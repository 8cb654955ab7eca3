"""Opens the best prompt that the terminal allows."""

from __future__ import annotations

import os
import sys

from tdbg.ui import prompt
from tdbg.ui.shell import OPENING, Shell


def run(
    shell: Shell, *, title: str | None = None, command: str = OPENING, is_plain: bool = False
) -> None:
    """Returns when the user leaves."""
    if is_plain or not has_screen():
        prompt.run(shell, title, command)
    else:
        from tdbg.ui.terminal import launch  # Textual takes a while to import.

        launch.run(shell, title, command)


def has_screen() -> bool:
    if os.name != "posix" or os.environ.get("TERM") == "dumb" or not prompt.is_on_terminal():
        return False
    return sys.stdout.encoding.lower().startswith("utf")
