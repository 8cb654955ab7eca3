"""The `tdbg` command: picks a subcommand, and turns errors into a message and a status."""

from __future__ import annotations

import contextlib
import errno
import importlib
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from typing import Protocol, cast

from tdbg.cli.arguments import HelpWanted, Parser
from tdbg.commands.last_resort import last_resort
from tdbg.errors import USAGE_STATUS, UsageError
from tdbg.launch.inside.process import stay_out
from tdbg.notices import say
from tdbg.version import VERSION


class Subcommand(Protocol):
    SUMMARY: str

    def main(self, arguments: Sequence[str]) -> int: ...


# Each is a module of this package, and is loaded only if it is asked for.
SUBCOMMANDS = (
    *("run", "report", "open", "web", "diff", "repro", "debug", "attach", "listen"),
    *("list", "clean", "demo", "completion"),
)

_EXAMPLES = """\
examples:
  tdbg demo                      see a report, on a model that comes with tdbg
  tdbg run train.py --lr 0.1     run your script as `python` would, and record it
  tdbg report                    show the verdict on the latest recording again
  tdbg open                      inspect it: tensors, values, graph and source
  tdbg web                       the same in a browser
  tdbg diff runs/a runs/b        find where two runs first part
  tdbg debug train.py            pause it, step op by op, and change a value

`tdbg COMMAND --help` describes a command."""


def main(arguments: Sequence[str] | None = None) -> int:
    stay_out()
    try:
        with last_resort(), _standard_output():
            try:
                return _dispatch(sys.argv[1:] if arguments is None else arguments)
            except HelpWanted as wanted:
                wanted.parser.print_help()
                return 0
    except UsageError as error:
        say(str(error))
        return USAGE_STATUS
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


@contextlib.contextmanager
def _standard_output() -> Iterator[None]:
    """It may be closed, on a full disk, or a pipe whose reader has left."""
    if sys.stdout is None:
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    try:
        try:
            yield
        finally:
            sys.stdout.flush()
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more.
        if isinstance(error, BrokenPipeError):
            raise
        raise UsageError(f"cannot write the output: {error.strerror}.") from None


def _dispatch(arguments: Sequence[str]) -> int:
    if arguments and arguments[0] in SUBCOMMANDS:
        return subcommand(arguments[0]).main(arguments[1:])
    parser = main_parser()
    if not arguments:
        parser.print_help(sys.stderr)
        return USAGE_STATUS
    word = arguments[0]
    if word.startswith("-"):
        parser.parse([word])  # --help and --version do not return.
    if word.endswith(".py"):
        raise UsageError(f"unknown command {word}. To record it, use `tdbg run {word}`.")
    parser.reject("command", word, SUBCOMMANDS)


def subcommand(name: str) -> Subcommand:
    return cast(Subcommand, importlib.import_module(f"tdbg.cli.{name}"))


def main_parser() -> Parser:
    listing = "\n".join(f"  {name:<12}{subcommand(name).SUMMARY}" for name in SUBCOMMANDS)
    parser = Parser(
        "tdbg",
        usage="tdbg COMMAND [arguments]",
        description="A debugger for tensor programs: it names the step, op and line where a NaN "
        f"was born.\n\ncommands:\n{listing}",
        epilog=_EXAMPLES,
    )
    parser.add_argument("--version", action="version", version=f"tdbg {VERSION}")
    return parser
