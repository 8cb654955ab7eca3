"""The command, which takes the open recording as run B."""

from __future__ import annotations

import os
from pathlib import Path

from tdbg.commands import arguments, groups
from tdbg.commands.command import Argument, command
from tdbg.commands.cursor import Cursor
from tdbg.commands.views import View
from tdbg.errors import UsageError


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise UsageError(f"{text!r} is no number.") from None


@command(
    "diff",
    group=groups.RUN,
    arguments=[
        Argument(
            "other",
            value="OTHER",
            count="optional",
            complete=arguments.paths,
            help="the other recording's folder (default: the one that was named last)",
        ),
        Argument(
            "--rtol",
            value="R",
            parse=_number,
            default=0.0,
            help="a relative difference that counts as none",
        ),
        Argument(
            "--atol",
            value="A",
            parse=_number,
            default=0.0,
            help="an absolute difference that counts as none",
        ),
        Argument("-a", "--all", help="list the whole step side by side, and rank all its ops"),
    ],
    examples=[
        ("diff yesterday", "where this run parts from the one in that folder"),
        ("diff yesterday --rtol 1e-4", "the same, apart from small differences"),
        ("diff -a", "all ops of that step, side by side"),
    ],
)
def diff(cursor: Cursor, other: str | None, rtol: float, atol: float, all: bool) -> View:
    """Show where this run first parts from another, and why.

    The other run is A and this one is B, whose names are links. The ops are paired by the flow of
    data, and those that lead to neither the loss nor the weights are left out.
    """
    from tdbg.commands.diff.view import of_runs  # Most prompts never need it.

    path = cursor.against if other is None else Path(os.path.expanduser(other))
    if path is None:
        how = "start `tdbg web B --against A`" if cursor.is_confined else "type `diff FOLDER`"
        raise UsageError(f"there is no other run to compare with. To name one, {how}.")
    view = of_runs(path, cursor.job, rtol, atol, is_whole=all, progress=cursor.progress)
    cursor.against = path
    return view
