"""What can follow the text typed so far."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Iterable
from typing import NamedTuple

from tdbg.commands import arguments, words
from tdbg.commands.command import Argument, Command
from tdbg.commands.confined import vetted
from tdbg.commands.cursor import Cursor
from tdbg.errors import UsageError
from tdbg.recording.part import Part


class Completions(NamedTuple):
    """Candidates for the text from `start` on, which is `typed` without its quotes."""

    start: int
    typed: str
    candidates: list[str]
    in_backticks: bool = False

    def accept(self, candidate: str) -> str:
        """What takes the place of the text from `start` on, once this candidate is chosen."""
        if self.in_backticks:
            return f"{candidate}`"
        return words.quote(candidate) + ("" if candidate.endswith(os.sep) else " ")

    def common(self) -> str | None:
        """What takes its place if none is chosen: the start that all share, if that is more."""
        if len(self.candidates) == 1:
            return self.accept(self.candidates[0])
        shared = _shared_start(min(self.candidates, default=""), max(self.candidates, default=""))
        if len(shared) <= len(self.typed) or not shared.startswith(self.typed):
            return None
        return shared if self.in_backticks else words.quote(shared)


def complete(cursor: Cursor, line: str) -> Completions:
    """Those that begin with the last word or, if there are none, those that contain it."""
    typed = words.split(line)
    if not typed or typed[-1].stop < len(line):
        typed.append(words.Word("", len(line), len(line)))
    *before, last = (word.text for word in typed)
    start, in_backticks = typed[-1].start, bool(before) and line.count("`") % 2 == 1
    if in_backticks:
        start = line.rindex("`") + 1
        last = line[start:]
    known: list[str] = []
    with (
        contextlib.suppress(UsageError),
        cursor.looking_at(_part(cursor, before)),
        cursor.visiting(_step(before)),
    ):
        found = cursor.index.tensor_names if in_backticks else _candidates(cursor, before, last)
        known = list(dict.fromkeys(found))
    starting = [name for name in known if name.startswith(last)]
    return Completions(start, last, starting or [n for n in known if last in n], in_backticks)


def _shared_start(first: str, last: str) -> str:
    differing = (at for at, (a, b) in enumerate(zip(first, last, strict=False)) if a != b)
    return first[: next(differing, len(first))]


def _candidates(cursor: Cursor, before: list[str], word: str) -> Iterable[str]:
    registry = cursor.registry
    if not before:
        names = (name for name, each in registry.by_name.items() if vetted.allows(cursor, each))
        return sorted(name for name in names if name[0].isalpha())
    if before[-1] in (">", ">>"):
        return arguments.paths(cursor, before, word)
    command, given = vetted.admit(cursor, registry.find(before[0]), word), before[1:]
    options = [name for name, a in command.options.items() if vetted.allows(cursor, command, a)]
    if word.startswith("-") and options:
        return options
    completers = registry.completers.get(command, [])
    found = [name for completer in completers for name in completer(cursor, given, word)]
    if (argument := _argument_after(command, given)) and vetted.allows(cursor, command, argument):
        found += argument.complete(cursor, given, word) if argument.complete else argument.choices
    return found or ([] if word or argument else options)


def _argument_after(command: Command, given: list[str]) -> Argument | None:
    position, pending = 0, None
    for word in given:
        if pending is not None:
            pending = None
        elif (option := command.option(word)) is not None:
            pending = option if option.value else None
        else:
            position += 1
    return pending or next(iter(command.positionals[position:]), None)


def _part(cursor: Cursor, before: list[str]) -> Part | None:
    name = _given(arguments.RANK, before)
    return cursor.any_part if name is None else cursor.job.roster.find(name)


def _step(before: list[str]) -> int | None:
    text = _given(arguments.STEP, before)
    return None if text is None else arguments.integer(text)


def _given(option: Argument, before: list[str]) -> str | None:
    return dict(itertools.pairwise(before)).get(option.names[0])
