"""Checks a shell line without running it."""

import shlex
from unittest import mock

from tdbg.cli.arguments import HelpWanted, Parser
from tdbg.cli.main import subcommand

from .pages import ROOT

FOLDERS = ("benchmarks/", "examples/", "scripts/", "tests/")


class _Parsed(Exception):
    pass


def check(line):
    """The files of ours that it names must exist, and tdbg must take its arguments."""
    words = shlex.split(line.partition(" | ")[0], comments=True)
    for word in words:
        path = word.partition("NAME")[0]  # as in tests/adapters/NAME
        assert not path.startswith(FOLDERS) or (ROOT / path).exists(), f"There is no {path}."
    if "tdbg" in words[:2]:
        name, *arguments = words[words.index("tdbg") + 1 :]
        _parse(name, arguments)


def _parse(name, arguments):
    parse = Parser.parse

    def parse_and_stop(parser, given):
        parse(parser, given)
        raise _Parsed

    with mock.patch.object(Parser, "parse", parse_and_stop):
        try:
            subcommand(name).main(arguments)
        except (_Parsed, HelpWanted):
            return
