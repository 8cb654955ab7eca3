"""Opens the best prompt that the terminal allows."""

from __future__ import annotations

from tdbg.ui.shell import OPENING, Shell


def run(
    shell: Shell, *, title: str | None = None, command: str = OPENING, is_plain: bool = False
) -> None:
    """Returns when the user leaves."""
    raise NotImplementedError
