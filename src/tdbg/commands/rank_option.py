"""`--rank`, which the shell takes itself for any command that only looks at one process."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from tdbg.commands.arguments import STEP
from tdbg.commands.command import Argument, Command
from tdbg.commands.cursor import Cursor

FLAG = "--rank"


def rank_names(cursor: Cursor, before: Sequence[str], word: str) -> Iterable[str]:
    return cursor.job.roster.by_name


def own(purpose: str) -> Argument:
    """For a command to which it means something else than a look."""
    return Argument(FLAG, value="RANK", complete=rank_names, help=purpose)


def applies_to(command: Command) -> bool:
    return FLAG not in command.options and (STEP in command.arguments or command.name == "steps")


def take(command: Command, words: Sequence[str]) -> tuple[str | None, list[str]]:
    """The rank's name, and the other words."""
    name, others, remaining = None, list[str](), iter(words)
    if not applies_to(command):
        return None, list(words)
    for word in remaining:
        if word == "--":
            others += [word, *remaining]
        elif word.startswith(f"{FLAG}="):
            name = word.partition("=")[2]
        elif word == FLAG:
            if (name := next(remaining, None)) is None:
                command.refuse(f"{FLAG} needs RANK")
        elif (option := command.options.get(word)) is not None and option.value:
            others += [word, *(value for value in [next(remaining, None)] if value is not None)]
        else:
            others.append(word)
    return name, others
