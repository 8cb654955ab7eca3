"""`tdbg run`."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from tdbg.cli.arguments import Parser, add_out_option, add_silence_option, silenced
from tdbg.launch import launcher, programs
from tdbg.options import ENGINES, Options

SUMMARY = "run and record a program, and stop at the first harmful NaN or Inf"

_USAGE = """\
tdbg run [options] script.py [args]
       tdbg run [options] -m module [args]
       tdbg run [options] -- command [args]"""

_DESCRIPTION = """\
Run a program as `python` would, record its tensor ops, and stop with a report
at the first harmful NaN or Inf. Python processes that it starts are recorded
too. Everything after the script, module or command belongs to the program."""

_EPILOG = """\
exit status:
  3 if harm was found or a watchpoint stopped it, 2 for bad usage, else the program's own

examples:
  tdbg run train.py --lr 0.1
  tdbg run --keep-going --out 'runs/{time}' -m project.train
  tdbg run --watch recommended --watch 'weight_too_large max_gt=100 stop' train.py
  tdbg run --dump '*.grad' --to file://dumps train.py
  tdbg run --max-disk 500MB -- sh train.sh"""


def main(arguments: Sequence[str]) -> int:
    given, options, program = parse(Parser("tdbg run", _USAGE, _DESCRIPTION, _EPILOG), arguments)
    return launcher.run(program, given.out, options)


def parse(
    parser: Parser, arguments: Sequence[str]
) -> tuple[argparse.Namespace, Options, programs.Program]:
    """Adds the options of a recording to those that the parser has."""
    _add_options(parser)
    start = _program_start(parser, arguments)
    given = parser.parse(arguments[:start])
    options = Options.parse(
        keep_going=given.keep_going,
        light=given.light,
        engine=given.engine,
        max_disk=given.max_disk,
        max_memory=given.max_memory,
        steps=given.steps,
        silence=silenced(given),
        watch=_watched(given.watch),
        dump=_dumped(given.dump, given.to),
        hash=given.hash,
    )
    program = _program(parser, arguments[start:])
    options.check_engine()
    return given, options, program


def _add_options(parser: Parser) -> None:
    add_out_option(parser)
    parser.add_argument(
        "--keep-going",
        action="store_true",
        help="report the first harm, and let the program finish",
    )
    parser.add_argument(
        "--light",
        action="store_true",
        help="check only the loss, gradients and weights, and replay a step that shows harm",
    )
    parser.add_argument(
        "--hash",
        action="store_true",
        help="hash every tensor, so that `tdbg diff` is exact, in any step of a long run",
    )
    parser.add_argument(
        "--engine",
        default="auto",
        metavar="|".join(ENGINES),
        help="how ops are captured (default: auto, which is native where that can run)",
    )
    parser.add_argument(
        "--max-disk", metavar="SIZE", help="disk for the recording, such as 500MB (default: 2GB)"
    )
    parser.add_argument(
        "--max-memory", metavar="SIZE", help="memory for tdbg in each process (default: 1GB)"
    )
    parser.add_argument(
        "--steps",
        metavar="A:B",
        help="keep the ops and values of steps A up to, but not including, B; others run light",
    )
    parser.add_argument(
        "--watch",
        action="append",
        default=[],
        metavar="CONDITION",
        help="check tensors in each step: a condition such as 'gradient_too_large max_gt=10 stop', "
        "an expression, recommended, or a TOML file (repeatable)",
    )
    add_silence_option(parser)
    parser.add_argument(
        "--dump",
        action="append",
        default=[],
        metavar="NODE[:SLOT[:DEBUG_OP]]",
        help="dump these tensors in each step. NODE is a name or a pattern such as 'head/*'; "
        "DEBUG_OP is DebugIdentity (the values), DebugNanCount or DebugNumericSummary. "
        "@FILE reads tfdbg's DebugOptions (repeatable)",
    )
    parser.add_argument(
        "--to",
        action="append",
        default=[],
        metavar="URL",
        help="send dumps to file://FOLDER, grpc://HOST:PORT or memcbk://KEY "
        "(repeatable; default: into the recording)",
    )


def _dumped(specs: Sequence[str], urls: Sequence[str]) -> str:
    if not specs and not urls:
        return ""
    from tdbg.tfdbg import requests  # It needs NumPy.

    return requests.packed(requests.combined(specs, urls), is_for_environment=True)


def _watched(lines: Sequence[str]) -> list[dict[str, object]]:
    if not lines:
        return []
    from tdbg.watching import given  # It needs NumPy.

    watchpoints = given.distinct(each for line in lines for each in given.read(line, "--watch"))
    return [watchpoint.fields for watchpoint in watchpoints]


def _program_start(parser: Parser, arguments: Sequence[str]) -> int:
    """Where our options end. argparse would also pick options from among the program's."""
    index = 0
    while index < len(arguments):
        word = arguments[index]
        if word in ("--", "-") or word.startswith("-m") or not word.startswith("-"):
            break
        index += 2 if parser.takes_value(word) else 1
    return index


def _program(parser: Parser, words: Sequence[str]) -> programs.Program:
    match words:
        case []:
            parser.error(f"name a script to run, as in `{parser.prog} train.py`")
        case ["--"]:
            parser.error("a command must follow `--`")
        case ["-m"]:
            parser.error("a module's name must follow -m")
        case ["--", name, *rest]:
            return programs.command(name, rest)
        case ["-m", name, *rest]:
            return programs.module(name, rest)
        case [joined, *rest] if joined.startswith("-m"):
            return programs.module(joined.removeprefix("-m"), rest)
        case _:
            return programs.script(words[0], words[1:])
