"""`tdbg run`."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from tdbg.cli import recording_options
from tdbg.cli.arguments import Parser
from tdbg.launch import launcher, programs
from tdbg.options import Options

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
    recording_options.add(parser)
    parser.takes_program = True
    start = program_start(parser, arguments)
    given = parser.parse(arguments[:start])
    program = _program(parser, arguments[start:])
    options = recording_options.read(given)
    options.check_engine()
    return given, options, program


def program_start(parser: Parser, arguments: Sequence[str]) -> int:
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
