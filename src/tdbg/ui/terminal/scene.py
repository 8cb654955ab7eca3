"""What the shell has to show. It is read on the commands' thread, since that may take time."""

from __future__ import annotations

from typing import NamedTuple

from tdbg.commands.views import Phrase
from tdbg.ui.shell import Output, Shell


class Scene(NamedTuple):
    title: str
    status: str = ""
    step: int | None = None
    steps: int = 0
    menu: tuple[Phrase, ...] = ()
    output: Output | None = None
    before: int = 0  # outputs
    after: int = 0
    rank: str | None = None


def scene_of(shell: Shell, title: str | None) -> Scene:
    job = shell.cursor.job
    return Scene(
        title or shell.title,
        shell.status,
        shell.step,
        job.steps,
        tuple(shell.menu),
        shell.output,
        shell.outputs_before,
        shell.outputs_after,
        shell.cursor.rank,
    )
