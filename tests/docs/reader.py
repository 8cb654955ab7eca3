"""Follows a page from top to bottom, as its reader would. docs/contributing.md has the rules."""

import doctest
import os
import re
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import tdbg

from . import command_lines, exemptions
from .outputs import first_missing
from .terminal import HARM_STATUS

_TURN = re.compile(r"^(\$|tdbg>) (.*)\n", re.MULTILINE)
_FAIL_BY_DESIGN = ("tdbg diff ", "pytest ")  # Their status is 1 if they have found something.
_RUN_CELL = "python -m IPython --quick --ipython-dir=. --ext=tdbg cell.ipy"


@dataclass
class Line:
    """A shell line, with what is typed at its prompt and what the page says that it prints."""

    place: str
    text: str
    typed: str = ""
    shown: str = ""


def actions(page):
    """Its shell lines and other blocks, in order. A prompt stays open from block to block."""
    found = []
    for block in page.blocks:
        if block.language == "sh":
            found += [Line(block.place, text) for text in block.text.splitlines() if text]
        elif block.language == "console":
            before, *rest = _TURN.split(block.text)
            assert not before, f"{block.place} begins with output, and not with `$` or `tdbg>`."
            for sign, text, shown in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
                if sign == "$":
                    found.append(Line(block.place, text))
                else:
                    is_open = found and found[-1].text.startswith(("tdbg open", "tdbg debug"))
                    assert is_open, f"{block.place}: no prompt is open for `{text}`."
                    found[-1].typed += f"{text}\n"
                found[-1].shown += f"{shown}...\n"
        else:
            found.append(block)
    return found


def exempting(page, action):
    return exemptions.matching(page, action.text.partition("\n")[0])


class Reader:
    """Works in the current folder, with one Python namespace for the page."""

    def __init__(self, terminal, capfd):
        self._terminal, self._capfd = terminal, capfd
        self._variables = {"__name__": "manual"}
        self._unused = None  # a block that has written a file, if nothing has run since

    def follow(self, page):
        for action in actions(page):
            try:
                if exempting(page, action):
                    _check_without_running(action)
                else:
                    self._do(action)
            except Exception as error:
                raise AssertionError(f"The example at {action.place} fails. {error}") from error
        assert not self._unused, f"Nothing runs after the file of {self._unused.place}."

    def _do(self, action):
        self._unused = None
        if isinstance(action, Line):
            self._run_line(action)
        elif "shows" in action.options:
            _compare(action.text, Path(action.options["shows"]).read_text())
        elif "file" in action.options:
            self._write(action, Path(action.options["file"]))
        elif action.language == "python":
            exec(compile(action.text, action.place, "exec"), self._variables)
        elif action.language == "pycon":
            self._run_session(action)
        elif action.language == "ipython":
            self._run_cell(action)
        else:
            raise AssertionError("Nothing runs this block. Make it run, or see exemptions.py.")

    def _run_line(self, line):
        status, output = self._terminal.run(line.text, line.typed)
        expected = (0, 1) if line.text.startswith(_FAIL_BY_DESIGN) else (0, HARM_STATUS)
        assert status in expected, f"`{line.text}` ended with status {status}:\n{output}"
        _compare(line.shown, output)

    def _write(self, block, path):
        if path.parts[0] == "src" and not os.path.exists("src"):
            # The page changes tdbg itself, so its later lines run a copy.
            shutil.copytree(Path(tdbg.__file__).parent, "src/tdbg")
            os.environ["PYTHONPATH"] = os.path.abspath("src")
            self._terminal.always_spawns = True
        text = path.read_text() if path.exists() else ""
        path.write_text(_edited(text, block) if block.language == "diff" else text + block.text)
        self._unused = block

    def _run_session(self, block):
        examples = doctest.DocTestParser().get_examples(block.text)
        assert examples, "It has no `>>>`."
        for example in examples:
            self._capfd.readouterr()
            with mock.patch.object(sys, "displayhook", sys.__displayhook__):
                exec(compile(example.source, block.place, "single"), self._variables)
            _compare(example.want, self._capfd.readouterr().out)

    def _run_cell(self, block):
        """IPython changes the interpreter for good, so it gets a process of its own."""
        Path("cell.ipy").write_text(block.text)
        self._run_line(Line(block.place, _RUN_CELL))


def _check_without_running(action):
    if isinstance(action, Line):
        command_lines.check(action.text)
    elif action.language == "python":
        compile(action.text, action.place, "exec")


def _compare(shown, real):
    missing = first_missing(shown, real)
    assert missing is None, f"The page shows:\n{missing}\n\nThat is not in:\n{real}"


def _edited(text, diff):
    """`@@` parts the hunks. Each must fit in one place, and needs no line numbers."""
    for hunk in re.split(r"^@@.*\n", diff.text, flags=re.MULTILINE):
        lines = hunk.splitlines(keepends=True)
        old, new = ("".join(each[1:] for each in lines if each[0] != sign) for sign in "+-")
        assert text.count(old) == 1, f"The file has this {text.count(old)} times:\n{old}"
        text = text.replace(old, new)
    return text
