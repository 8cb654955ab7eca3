"""An argument parser whose complaints are one line long."""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn

from tdbg.errors import UsageError
from tdbg.recording import folder
from tdbg.recording.home import latest


class HelpWanted(Exception):
    """`--help` was given. It carries the parser, which completion reads too."""

    def __init__(self, parser: Parser) -> None:
        self.parser = parser


class _Help(argparse.Action):
    def __call__(self, parser: Any, *_: object, **__: object) -> None:
        raise HelpWanted(parser)


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, usage: str, description: str, epilog: str) -> None:
        super().__init__(
            prog=prog,
            usage=usage,
            description=description,
            epilog=epilog,
            allow_abbrev=False,  # An abbreviation would break when an option is added.
            formatter_class=argparse.RawDescriptionHelpFormatter,
            add_help=False,
        )
        self.add_argument("-h", "--help", action=_Help, nargs=0, help="show this help and exit")
        self.help_command = f"{prog} --help"
        self.takes_program = False  # whether a program and its arguments follow the options

    @property
    def actions(self) -> list[argparse.Action]:
        return self._actions

    def parse(self, arguments: Sequence[str]) -> argparse.Namespace:
        parsed, extra = self.parse_known_args(arguments)
        if extra and extra[0].startswith("-"):
            self.reject("option", extra[0].partition("=")[0], self._option_string_actions)
        if extra:
            self.error(f"unexpected argument {extra[0]}")
        return parsed

    def takes_value(self, option: str) -> bool:
        action = self._option_string_actions.get(option)
        return action is not None and action.nargs != 0

    def reject(self, kind: str, word: str, known: Iterable[str]) -> NoReturn:
        """Complain of an unknown word, and suggest the nearest known one."""
        import difflib

        names = {name.lstrip("-"): name for name in known}  # Dashes make all options look alike.
        stem = word.lstrip("-")
        nearest = difflib.get_close_matches(stem, names, n=1, cutoff=0.65)
        nearest += [name for name in names if len(stem) > 1 and name.startswith(stem)]
        if nearest:
            raise UsageError(f"unknown {kind} {word}. Did you mean {names[nearest[0]]}?")
        self.error(f"unknown {kind} {word}")

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.help_command}`.")


def add_recording_argument(parser: Parser) -> None:
    parser.add_argument(
        "recording",
        nargs="?",
        metavar="REC",
        help="a recording's folder, or a dump of tfdbg (default: the latest)",
    )


def recording(given: argparse.Namespace) -> Path:
    path = latest() if given.recording is None else folder.named(given.recording)
    folder.manifest(path)  # Refuse a wrong folder before the slow imports.
    return path


def add_out_option(parser: Parser) -> None:
    parser.add_argument(
        "--out",
        metavar="REC",
        help="record into this new or empty folder; {time} in its name becomes the time "
        "(default: a new folder under $TDBG_DIR, else ./.tdbg)",
    )


def add_silence_option(parser: Parser) -> None:
    parser.add_argument(
        "--silence",
        action="append",
        default=[],
        metavar="WHAT",
        help="leave out findings: a kind, a name or pattern, KIND:NAME, or all (repeatable)",
    )


def silenced(texts: Sequence[str]) -> tuple[str, ...]:
    if not texts:
        return ()
    from tdbg.analysis.findings.silence import Silence  # It needs NumPy.

    return Silence.checked(texts)
