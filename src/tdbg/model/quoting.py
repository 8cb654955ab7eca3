"""The only two ways in which a recording's text gets into a Python script."""

from __future__ import annotations

import keyword
import re

WIDTH = 100
_LONGEST_NAME = 32


def comment(text: str, room: int = WIDTH) -> str:
    """A comment of one line, which the text can neither end nor turn into a coding line."""
    visible = "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
    line = "# " + re.sub(r"coding(?=[:=])", "coding ", visible)
    return (line if len(line) <= room else line[: room - 3] + "...").rstrip()


def identifier(text: str) -> str:
    """A plain variable name that resembles the text."""
    name = "_".join(re.findall(r"[A-Za-z0-9]+", text))[:_LONGEST_NAME].rstrip("_") or "x"
    if name[0].isdigit():
        return f"layer_{name}"
    return f"{name}_" if keyword.iskeyword(name) else name
