"""Runs a command on its words, at the rank and step that they name."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tdbg.commands.arguments import PLACE
from tdbg.commands.command import Command
from tdbg.commands.confined import patterns, vetted
from tdbg.commands.cursor import Cursor
from tdbg.commands.views import View


def call(cursor: Cursor, command: Command, words: Sequence[str]) -> View:
    values = vetted.parse(cursor, command, words)
    step, rank = (values.pop(each.key) if each in command.arguments else None for each in PLACE)
    part = cursor.any_part if rank is None else cursor.job.roster.find(rank)
    with cursor.looking_at(part), cursor.visiting(step):
        for value in values.values():
            if isinstance(value, re.Pattern):
                patterns.check(cursor, value)
        return command.handler(cursor, **values)
