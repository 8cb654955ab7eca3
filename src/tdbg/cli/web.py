"""`tdbg web`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tdbg.cli import prompting
from tdbg.cli.arguments import Parser, add_recording_argument, recording
from tdbg.recording import folder

if TYPE_CHECKING:
    from tdbg.ui.web.server import Listener

SUMMARY = "inspect a recording in a browser"

_DESCRIPTION = """\
Serve a page on a recording: the verdict, the graph, any tensor's values, the
source and watchpoints. It follows a program that is still running, and can
pause it. The URL is printed on a line of its own, and holds a token without
which the server answers nothing."""

_EPILOG = """\
examples:
  tdbg web                                   the latest recording
  tdbg web runs/b --against runs/a           with a page on where the two part
  tdbg web runs/a --port 6090 --no-browser   then: ssh -L 6090:localhost:6090 HOST"""


def main(arguments: Sequence[str]) -> int:
    usage = (
        "tdbg web [REC] [--against REC] [--rank N] [--port N] [--no-browser] [--host HOST]\n"
        "                [--allow-host NAME]"
    )
    parser = Parser("tdbg web", usage, _DESCRIPTION, _EPILOG)
    add_recording_argument(parser)
    parser.add_argument(
        "--against",
        type=folder.named,
        metavar="REC",
        help="another run, for the page to compare it with",
    )
    add_options(parser)
    prompting.add_rank_option(parser)
    given = parser.parse(arguments)
    if given.against is not None:
        folder.manifest(given.against)
    path, listener = recording(given), listen(given)

    from tdbg.ui.shell import Shell
    from tdbg.ui.web.server import serve

    shell = Shell(path, given.rank)
    shell.cursor.against = given.against
    serve(shell, listener, opens_browser=not given.no_browser, stream=sys.stdout)
    return 0


def add_options(parser: Parser) -> None:
    parser.add_argument(
        "--port", type=int, metavar="N", help="0 takes any (default: the first free one from 6090)"
    )
    parser.add_argument("--no-browser", action="store_true", help="only print the URL")
    parser.add_argument(
        "--host", default="127.0.0.1", help="listen on this address (default: 127.0.0.1)"
    )
    parser.add_argument(
        "--allow-host",
        action="append",
        default=[],
        metavar="NAME",
        help="also answer to this host name, such as a proxy's (repeatable)",
    )


def listen(given: argparse.Namespace) -> Listener:
    from tdbg.ui.web.server import Listener

    return Listener(given.host, given.port, given.allow_host)
