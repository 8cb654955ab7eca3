"""A command: its names, its arguments, and how words become a call."""

from __future__ import annotations

import argparse
import functools
import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NoReturn

from tdbg.commands.suggest import hint
from tdbg.commands.views import View
from tdbg.errors import UsageError

if TYPE_CHECKING:
    from tdbg.commands.cursor import Cursor

# Given the words before the one being typed, and that word so far.
Completer = Callable[["Cursor", Sequence[str], str], Iterable[str]]
Handler = Callable[..., View]


class Argument:
    """A positional if its one name has no dash, else an option. With no `value`, it is a switch.

    The handler gets it under its last name. `parse` may raise a UsageError. A `count` of "text"
    takes all the words that are no option, joined, and "words" takes them as they are.
    """

    def __init__(
        self,
        *names: str,
        help: str,
        value: str = "",
        parse: Callable[[str], Any] = str,
        default: Any = None,
        choices: Sequence[str] = (),
        complete: Completer | None = None,
        count: Literal["one", "optional", "text", "words"] = "one",
    ) -> None:
        self.names, self.help, self.value, self.parse = names, help, value, parse
        self.default, self.choices, self.complete, self.count = default, choices, complete, count
        self.key = names[-1].lstrip("-").replace("-", "_")
        self.is_option = names[0].startswith("-")

    @property
    def usage(self) -> str:
        if self.is_option:
            return f"[{self.names[0]} {self.value}]" if self.value else f"[{self.names[0]}]"
        return self.value if self.count in ("one", "text") else f"[{self.value}]"

    def read(self, text: str) -> Any:
        name = self.names[0] if self.is_option else self.value
        try:
            if self.choices and text not in self.choices:
                listed = f"It takes {', '.join(self.choices)}."
                raise UsageError(f"{text!r} is not known.{hint(text, self.choices, listed)}")
            return self.parse(text)
        except UsageError as error:
            raise UsageError(f"{name}: {error}") from None


@dataclass(frozen=True, eq=False)
class Command:
    """`names` begins with the short one. The handler takes a cursor, and arguments by keyword."""

    names: tuple[str, ...]
    handler: Handler
    description: str
    group: str
    arguments: tuple[Argument, ...] = ()
    examples: tuple[tuple[str, str], ...] = ()

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def summary(self) -> str:
        return " ".join(self.description.partition("\n\n")[0].split())

    @property
    def usage(self) -> str:
        return " ".join([self.name, *(argument.usage for argument in self.arguments)])

    @functools.cached_property
    def options(self) -> dict[str, Argument]:
        return {name: a for a in self.arguments if a.is_option for name in a.names}

    @property
    def positionals(self) -> list[Argument]:
        return [argument for argument in self.arguments if not argument.is_option]

    def takes(self, count: str) -> bool:
        return any(argument.count == count for argument in self.arguments)

    def parse(self, words: Sequence[str]) -> dict[str, Any]:
        if self.takes("words"):
            return {self.arguments[0].key: list(words)}
        options, others = self._sorted(words)
        given = vars(self._parser.parse_args(options))
        positionals = self.positionals
        if self.takes("text") and len(others) > len(positionals):
            others[len(positionals) - 1 :] = [" ".join(others[len(positionals) - 1 :])]
        if len(others) > len(positionals):
            self.refuse(f"{others[len(positionals)]} is one argument too many")
        for at, argument in enumerate(positionals):
            if at >= len(others) and argument.count != "optional":
                self.refuse(f"{argument.value} is missing")
            given[argument.key] = argument.read(others[at]) if others[at:] else argument.default
        return given

    def refuse(self, problem: str) -> NoReturn:
        raise UsageError(f"{problem}. Usage: {self.usage}")

    def _sorted(self, words: Sequence[str]) -> tuple[list[str], list[str]]:
        """The options, each joined to its value since that may begin with a dash, and the rest."""
        options: list[str] = []
        others: list[str] = []
        remaining = iter(words)
        for word in remaining:
            if word == "--":
                others += remaining
            elif (option := self.options.get(word)) is not None and option.value:
                if (value := next(remaining, None)) is None:
                    self.refuse(f"{word} needs {option.value}")
                options.append(f"{option.names[-1]}={value}")
            elif option is not None or self._is_run_together(word):
                options.append(word)
            elif re.match(r"--?[a-z]", word) and not (self.takes("text") and word[1] != "-"):
                self._reject(word.partition("=")[0])
            else:
                others.append(word)
        return options, others

    def _is_run_together(self, word: str) -> bool:
        """Such as --depth=3, -d3 or -rt."""
        if word.startswith("--") or self.takes("text"):
            return "=" in word and word.partition("=")[0] in self.options
        if not word.startswith("-") or not word[1:]:
            return False
        for letter in word[1:]:
            if (option := self.options.get(f"-{letter}")) is None or option.value:
                return option is not None
        return True

    def _reject(self, flag: str) -> NoReturn:
        known = [name for name in self.options if name.startswith("--") == flag.startswith("--")]
        near = hint(flag, known) if flag[2:] else ""
        raise UsageError(f"{self.name} has no option {flag}.{near or f' Usage: {self.usage}'}")

    @functools.cached_property
    def _parser(self) -> argparse.ArgumentParser:
        parser = _Parser(self)
        for option in dict.fromkeys(self.options.values()):
            if option.value:
                parser.add_argument(
                    *option.names, dest=option.key, type=option.read, default=option.default
                )
            else:
                parser.add_argument(*option.names, dest=option.key, action="store_true")
        return parser


class _Parser(argparse.ArgumentParser):
    def __init__(self, command: Command) -> None:
        super().__init__(add_help=False, allow_abbrev=False)
        self._command = command

    def error(self, message: str) -> NoReturn:
        self._command.refuse(message)


def command(
    *names: str,
    group: str,
    arguments: Iterable[Argument] = (),
    examples: Iterable[tuple[str, str]] = (),
) -> Callable[[Handler], Command]:
    """Makes a command of a function, whose docstring is its help."""

    def make(handler: Handler) -> Command:
        description = inspect.cleandoc(handler.__doc__ or "")
        return Command(names, handler, description, group, tuple(arguments), tuple(examples))

    return make
