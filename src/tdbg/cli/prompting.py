"""What `open`, `debug` and `attach` share: the prompt, or commands that were given beforehand."""

from __future__ import annotations

import argparse
import contextlib
import io
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from tdbg.cli.arguments import Parser
from tdbg.notices import say

if TYPE_CHECKING:  # These are slow to import, and `tdbg run` needs none of them.
    from tdbg.control.output import Output
    from tdbg.control.program import Process, Program
    from tdbg.control.rendezvous import Listener
    from tdbg.ui.shell import Shell
    from tdbg.ui.web import server


def add_options(parser: Parser) -> None:
    parser.add_argument(
        "-c",
        "--command",
        dest="commands",
        action="append",
        metavar="COMMAND",
        help="run this command; may be repeated",
    )
    parser.add_argument("--json", action="store_true", help="print a line of JSON per command")
    parser.add_argument("--plain", action="store_true", help="use a plain prompt, not the UI")


def add_rank_option(parser: Parser, purpose: str = "begin at this rank") -> None:
    parser.add_argument("--rank", metavar="N", help=f"{purpose} (default: that of the origin)")


def is_typed(given: argparse.Namespace) -> bool:
    has_terminal = sys.stdin is not None and sys.stdin.isatty()
    return given.commands is None and has_terminal and not given.json


def run(shell: Shell, given: argparse.Namespace, text: TextIO) -> bool:
    """Whether all commands that were given succeeded. Their output goes to `text`, unless JSON."""
    from tdbg.ui import batch, interactive

    if is_typed(given):
        interactive.run(shell, command=shell.opening, is_plain=given.plain)
        return True
    for problem in shell.cursor.saved_settings[1]:
        say(problem)
    stream = sys.stdout if given.json else text
    return batch.run(shell, given.commands or _piped(), stream, as_json=given.json)


def steer(
    path: Path,
    program: Program,
    given: argparse.Namespace,
    text: TextIO,
    output: Output | None = None,
) -> bool:
    """As `run`, for a running program. However the prompt ends, the program goes on."""
    try:
        from tdbg.commands import builtin
        from tdbg.commands.live.cursor import LiveCursor
        from tdbg.ui.shell import Shell

        cursor = LiveCursor(path, builtin.registry(), program, output)
        if not is_typed(given):
            cursor.tells_verdict = not program.process.is_child  # The run's last word follows.
            cursor.wait("")
        return run(Shell(cursor), given, text)
    except (KeyboardInterrupt, BrokenPipeError):
        if not program.process.is_child:
            raise
        return False  # The program's own status is still to come.
    finally:
        program.detach()


def steer_from_page(
    path: Path, listener: Listener, child: Process, page: server.Listener, given: argparse.Namespace
) -> None:
    """Serves the page until Ctrl-C, also after the program's end. Then the program goes on."""
    with contextlib.closing(listener), contextlib.suppress(KeyboardInterrupt):
        from tdbg.commands import builtin
        from tdbg.commands.live.following import FollowingCursor
        from tdbg.ui.shell import Shell
        from tdbg.ui.web.server import serve

        cursor = FollowingCursor(path, builtin.registry(), listener, child)
        with contextlib.closing(cursor):
            serve(Shell(cursor), page, opens_browser=not given.no_browser, stream=sys.stdout)
    if not child.has_ended():
        say("the page is closed, and the program runs on. Ctrl-C now interrupts it.")


def _piped() -> Iterable[str]:
    if sys.stdin is None:
        return ()
    text = io.TextIOWrapper(sys.stdin.buffer, "utf-8-sig", "replace")
    return (line.strip() for line in text)
