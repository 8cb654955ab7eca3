"""The line that is typed, with its history."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import ClassVar

from rich.highlighter import Highlighter
from rich.text import Text
from textual.binding import Binding, BindingType
from textual.widgets import Input

from tdbg.commands.history import History

_LONGEST = 20_000  # characters


class _Literal(Highlighter):
    """A completed name may hold an escape code. The command needs it, and the screen must not."""

    def __call__(self, text: str | Text) -> Text:
        shown = "".join(char if char.isprintable() else "�" for char in str(text))
        return Text(shown, no_wrap=True, overflow="ignore", end="")

    def highlight(self, text: Text) -> None:
        pass


class CommandLine(Input):
    # With priority, the app runs them as the keys arrive. Otherwise, in a burst of keys, a
    # Backspace would be overtaken by the letters that follow it.
    BINDINGS: ClassVar[list[BindingType]] = [
        replace(binding, priority=True) for binding in Binding.make_bindings(Input.BINDINGS)
    ]

    def __init__(self) -> None:
        super().__init__(highlighter=_Literal(), select_on_focus=False, compact=True)
        self.cursor_blink = False
        self._history = History()
        self._recalled: list[str] = []  # what was typed, then the commands that start with it
        self._at = 0

    @property
    def is_blank(self) -> bool:
        """Or as good as blank: all of it is selected, so that typing replaces it."""
        return self.selected_text == self.value

    @property
    def before_caret(self) -> str:
        return "" if self.is_blank else self.value[: self.cursor_position]

    def write(self, text: str) -> None:
        self.replace(text, *self.selection)

    def paste(self, text: str) -> bool:
        """Whether it fitted. Its lines are joined, since a paste must never run anything."""
        if len(text) + len(self.value) > _LONGEST:
            return False
        joined = re.sub(r"\s*[\r\n]\s*|\t", " ", text.strip("\r\n"))
        self.write("".join(filter(str.isprintable, joined)))
        return True

    def take(self) -> str:
        line = self.value.strip()
        self._history.add(line)
        self.put("")
        return line

    def put(self, line: str) -> None:
        self.replace(line, 0, len(self.value))

    def offer_again(self, line: str) -> None:
        """A line that failed can be mended, or typed over."""
        self.put(line)
        self.select_all()

    def recall(self, step: int) -> None:
        """A step of 1 goes to an older command."""
        if self._recalled[self._at : self._at + 1] != [self.value] or self.is_blank:
            typed = "" if self.is_blank else self.value
            lines = self._history.starting_with(typed)
            self._recalled, self._at = [typed, *(line for line in lines if line != typed)], 0
        self._at = min(max(self._at + step, 0), len(self._recalled) - 1)
        self.put(self._recalled[self._at])

    def action_delete_left(self) -> None:
        if self.is_blank:  # After an error, Backspace is for the typing mistake.
            self.cursor_position = len(self.value)
        super().action_delete_left()
