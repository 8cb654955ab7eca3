"""A command: its names, its arguments, and how words become a call."""

from __future__ import annotations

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
        self.key = names[-1].lstrip("-")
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
        """argparse would take a value that begins with a dash, as in `eval -np.pi`, for a flag."""
        if self.takes("words"):
            return {self.arguments[0].key: list(words)}
        given = {each.key: each.default if each.value else False for each in self.arguments}
        others: list[str] = []
        remaining = iter(words)
        for word in remaining:
            if word == "--":
                others += remaining
            elif options := self._options_in(word):
                for option, text in options:
                    if not option.value and text is not None:
                        self.refuse(f"{option.names[-1]} takes no value")
                    if option.value and text is None and (text := next(remaining, None)) is None:
                        self.refuse(f"{word} needs {option.value}")
                    given[option.key] = True if text is None else option.read(text)
            elif re.match("--[A-Za-z]" if self.takes("text") else "--?[A-Za-z]", word):
                self._reject(word.partition("=")[0])
            else:
                others.append(word)
        return given | self._positionals_in(others)

    def refuse(self, problem: str) -> NoReturn:
        raise UsageError(f"{problem}. Usage: {self.usage}")

    def option(self, flag: str) -> Argument | None:
        """Long names have tfdbg's underscores, for which a dash may stand, as in a shell."""
        return self.options.get(flag[:2] + flag[2:].replace("-", "_"))

    def _options_in(self, word: str) -> list[tuple[Argument, str | None]]:
        """Each with the value that is joined to it, as in --depth=3, -d3 or -rtd3."""
        flag, has_value, text = word.partition("=")
        if (option := self.option(flag)) is not None:
            return [(option, text if has_value else None)]
        found: list[tuple[Argument, str | None]] = []
        is_cluster = word.startswith("-") and not self.takes("text")
        for end, letter in enumerate(word[1:] if is_cluster else "", 2):
            if (option := self.options.get(f"-{letter}")) is None:
                return []
            if option.value:
                return [*found, (option, word[end:] or None)]
            found.append((option, None))
        return found

    def _positionals_in(self, words: list[str]) -> dict[str, Any]:
        positionals, last = self.positionals, len(self.positionals) - 1
        if self.takes("text") and words[last:]:
            words = [*words[:last], " ".join(words[last:])]
        if extra := words[last + 1 :]:
            self.refuse(f"{extra[0]} is one argument too many")
        for argument in positionals[len(words) :]:
            if argument.count != "optional":
                self.refuse(f"{argument.value} is missing")
        return {each.key: each.read(word) for each, word in zip(positionals, words, strict=False)}

    def _reject(self, flag: str) -> NoReturn:
        known = [name for name in self.options if name.startswith("--") == flag.startswith("--")]
        near = hint(flag, known) if flag[2:] else ""
        raise UsageError(f"{self.name} has no option {flag}.{near or f' Usage: {self.usage}'}")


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
