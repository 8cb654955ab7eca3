"""The verdict, which the prompt opens with."""

from __future__ import annotations

from tdbg.commands.command import command
from tdbg.commands.cursor import Cursor
from tdbg.commands.report import verdict_view
from tdbg.commands.views import View


@command("report", group="The run")
def report(cursor: Cursor) -> View:
    """Show the verdict on the run."""
    return verdict_view(cursor.job, full=False)


COMMANDS = [report]
