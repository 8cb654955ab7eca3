"""Splits a typed line into words.

It is not the shell's way: a backslash stays, since patterns are full of them, and brackets and
backticks hold a word together, so that `pt x[0, :]` needs no quotes.
"""

from __future__ import annotations

import ast
import builtins
import re
import shlex
import warnings
from typing import NamedTuple

from tdbg.errors import UsageError

_BARE = re.compile(r"[\w@%+=:,./*^$-]+", re.ASCII)
# `>` needs no space before a word that is plainly a file's name.
_JOINED = re.compile(r"(?<=[^\s>-])(?=>>?[\w~-]*[./][\w./-]*$)")

# As in `lp -e >100us`, where it compares.
_TIME_OPTIONS = ("-e", "-o", "--execution_time", "--op_time", "--start_time")


class Word(NamedTuple):
    """`start` and `stop` bound it as typed. `text` has lost its quotes."""

    text: str
    start: int
    stop: int
    is_open: bool = False  # it lacks its closing quote


class Redirect(NamedTuple):
    path: str
    appends: bool


def split(line: str) -> list[Word]:
    words, at = [], 0
    while at < len(line):
        if line[at].isspace():
            at += 1
        else:
            words.append(_word(line, at))
            at = words[-1].stop
    return words


def quote(text: str) -> str:
    return text if _BARE.fullmatch(text) else shlex.quote(text)


def join(*words: object) -> str:
    return " ".join([quote(str(word)) for word in words])


def take_redirect(
    line: str, words: list[Word], *, may_compare: bool
) -> tuple[list[Word], Redirect | None]:
    """Takes `> FILE` or `>> FILE` off the end. With `may_compare`, `> 0` is left as it is."""
    signs = [at for at, word in enumerate(words) if re.match(r">(?!=)", line[word.start :])]
    signs = [at for at in signs if not (at and words[at - 1].text in _TIME_OPTIONS)]
    if not signs:
        spaced = line if may_compare else _JOINED.sub(" ", line, 1)
        is_number = _is_operand(line.rpartition(">")[2])
        if is_number or not words or len(apart := split(spaced)) != len(split(line)) + 1:
            return words, None
        return take_redirect(spaced, apart[-len(words) - 1 :], may_compare=False)
    sign, *rest = words[signs[-1] :]
    targets = [text for text in (sign.text.lstrip(">"), *(word.text for word in rest)) if text]
    is_operand = _is_operand(" ".join(targets)) or _is_operand("".join(targets[:1]))
    if may_compare and is_operand:
        return words, None
    if is_operand or (
        targets and targets[0].isidentifier() and _follows_field(line, words[: signs[-1]])
    ):
        raise UsageError(
            f"`> {targets[0]}` would write a file named {targets[0]}. Put an expression in "
            f"quotes, or write ./{targets[0]} for the file."
        )
    if len(targets) != 1:
        problem = "takes one file; quote a name with spaces" if targets else "needs a file's name"
        raise UsageError(f"`>` {problem}.")
    return words[: signs[-1]], Redirect(targets[0], sign.text.startswith(">>"))


def _is_operand(text: str) -> bool:
    """Whether it is an expression that has a value, as against a path such as out/a.txt."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return "`" in text
    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    has_call = any(isinstance(node, ast.Call) for node in ast.walk(tree))
    return names <= {"np", *(dir(builtins) if has_call else ())}


def _follows_field(line: str, words: list[Word]) -> bool:
    """As in `-f max > limit`, where the quotes were forgotten."""
    if len(words) < 2 or words[-2].text != "-f":
        return False
    return (
        line[words[-1].start : words[-1].stop].removeprefix("max_").removeprefix("mean_").isalpha()
    )


def _word(line: str, start: int) -> Word:
    text, closer, depth, at = "", "", 0, start
    while at < len(line) and (closer or depth or not line[at].isspace()):
        char, at = line[at], at + 1
        is_kept = True
        if closer:
            if char == closer:
                closer, is_kept = "", bool(depth) or char == "`"
        elif char == "\\" and at < len(line):
            char, at = char + line[at], at + 1
        elif char in "'\"`":
            closer, is_kept = char, bool(depth) or char == "`"
        else:
            depth = max(depth + (char in "([") - (char in ")]"), 0)
        text += char * is_kept
    return Word(text, start, at, is_open=bool(closer))
