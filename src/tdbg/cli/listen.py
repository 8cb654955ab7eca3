"""`tdbg listen`."""

from __future__ import annotations

import contextlib
import fnmatch
import importlib.util
import shlex
import signal
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from tdbg.cli.arguments import Parser, add_out_option
from tdbg.errors import UsageError
from tdbg.notices import say
from tdbg.options import Options
from tdbg.recording import folder, founding

if TYPE_CHECKING:
    from tdbg.listening.archive import Archive

SUMMARY = "record what programs send to a grpc:// debug URL"

_DESCRIPTION = """\
Serve tfdbg's debug protocol, and record what arrives until Ctrl-C or SIGTERM.
A client may be TensorFlow, or any program under `tdbg run --dump NODE --to URL`.
The URL is printed on a line of its own. `tdbg open` and `tdbg web` follow the
recording as it grows."""

_EPILOG = """\
examples:
  tdbg listen --out runs/a           then: tdbg run --dump '*' --to grpc://localhost:6064 train.py
  tdbg listen --gated 'decoder/*'    of TensorBoardDebugWrapperSession's watches, only these"""

_DEFAULT_PORT = 6064
_TICK = 0.25  # seconds


def main(arguments: Sequence[str]) -> int:
    given = _parser().parse(arguments)
    options = Options.parse(max_disk=given.max_disk, max_memory=given.max_memory)
    if importlib.util.find_spec("grpc") is None:
        raise UsageError("`tdbg listen` needs grpcio: install it, or tdbg's `grpc` extra.")

    from tdbg.listening.archive import Archive, Budgets
    from tdbg.listening.server import Server

    server, signals = Server(given.host, given.port), []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, frame: signals.append(number))
    try:
        path = founding.create(given.out, ["tdbg", "listen", *arguments])
    except OSError as error:
        raise UsageError(f"cannot make a recording: {error.strerror}.") from None
    archive = Archive(path, Budgets(options.max_disk, options.max_memory))
    patterns = given.gated or ["*"]
    server.start(
        archive,
        options.max_memory,
        lambda node: any(fnmatch.fnmatchcase(node, pattern) for pattern in patterns),
    )
    try:
        if not server.is_local:
            say("any machine can send to this port, with no encryption. An SSH tunnel is safer.")
        say(f"recording into {folder.shown(path)} until Ctrl-C, what is sent to")
        print(server.url, flush=True)
        while not signals:
            time.sleep(_TICK)
            server.flush()
    finally:
        server.stop()
        archive.close()
        with contextlib.suppress(OSError):
            folder.opener(path).unlink()
    _say_what_came(archive, path)
    return 0


def _parser() -> Parser:
    parser = Parser("tdbg listen", "tdbg listen [options]", _DESCRIPTION, _EPILOG)
    parser.add_argument(
        "--port",
        type=int,
        default=_DEFAULT_PORT,
        metavar="N",
        help=f"0 takes any (default: {_DEFAULT_PORT})",
    )
    add_out_option(parser)
    parser.add_argument(
        "--host", default="localhost", help="listen on this address (default: localhost)"
    )
    parser.add_argument(
        "--gated",
        action="append",
        metavar="NODE",
        help="turn on the gated watches only of nodes that match this pattern (repeatable)",
    )
    parser.add_argument(
        "--max-disk", metavar="SIZE", help="beyond this, the oldest runs go (default: 2GB)"
    )
    parser.add_argument(
        "--max-memory", metavar="SIZE", help="memory for joining large tensors (default: 1GB)"
    )
    return parser


def _say_what_came(archive: Archive, path: Path) -> None:
    for why, count in archive.losses.items():
        say(f"left out: {count:,} that {why}.")
    if count := archive.run_count:
        command = f"tdbg report {shlex.quote(folder.shown(path))}"
        say(f"recorded {count:,} run{'s' * (count != 1)}. For the verdict: {command}")
    else:
        say("no client sent a run.")
