"""Settings from `[tool.tdbg]` in a project's pyproject.toml."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

from tdbg.errors import UsageError
from tdbg.recording import folder

_SWITCH = "true or false"
_TEXT = "a text in quotes"
_AMOUNT = "a text in quotes or a whole number"
_TEXTS = "a list of texts in quotes"

KINDS = {
    "keep_going": _SWITCH,
    "light": _SWITCH,
    "hash": _SWITCH,
    "engine": _TEXT,
    "max_disk": _AMOUNT,
    "max_memory": _AMOUNT,
    "steps": _AMOUNT,
    "silence": _TEXTS,
    "watch": _TEXTS,
}
# The file may be a stranger's, so it has no say in where data goes.
_ONLY_FLAGS = ("out", "dump", "to")


class Settings(NamedTuple):
    path: Path
    values: dict[str, Any]  # by the names in `KINDS`


def nearest(start: Path) -> Settings | None:
    """Those of the first pyproject.toml in this folder or above it."""
    try:
        start = start.absolute()
    except OSError:  # The current folder is gone.
        return None
    paths = (each / "pyproject.toml" for each in (start, *start.parents))
    if (path := next(filter(os.path.isfile, paths), None)) is None:
        return None
    values = {}
    for given, value in _table(path).items():
        name = given.replace("-", "_")
        if name in values:
            raise mistake(path, f"{key(name)} is set twice.")
        values[name] = _checked(path, name, value)
    return Settings(path, values)


def key(name: str) -> str:
    return name.replace("_", "-")


def mistake(path: Path, why: str) -> UsageError:
    return UsageError(f"{folder.shown(path)}, in [tool.tdbg]: {why}")


def _table(path: Path) -> dict[str, Any]:
    try:
        content = path.read_bytes()
        if b"tdbg" not in content.replace(b"\0", b""):  # It is not ours to judge, even in UTF-16.
            return {}
        if sys.version_info >= (3, 11):
            import tomllib
        else:
            import tomli as tomllib
        tools = tomllib.loads(content.decode("utf-8-sig")).get("tool")
    except (OSError, ValueError, RecursionError) as error:
        why = error.strerror if isinstance(error, OSError) else error
        why = "it is not UTF-8 text" if isinstance(error, UnicodeError) else why
        raise UsageError(f"cannot read the settings in {folder.shown(path)}: {why}.") from None
    table = tools.get("tdbg", {}) if isinstance(tools, dict) else {}
    if not isinstance(table, dict):
        raise mistake(path, "it must be one table, with lines such as light = true.")
    return table


def _checked(path: Path, name: str, value: object) -> object:
    if name in _ONLY_FLAGS:
        raise mistake(path, f"a file cannot say where data goes. Give --{name} as a flag.")
    if name not in KINDS:
        import difflib

        near = difflib.get_close_matches(name.lower(), KINDS, n=1)
        keys = ", ".join(map(key, KINDS))
        hint = f"Did you mean {key(near[0])}?" if near else f"The keys are {keys}."
        raise mistake(path, f"unknown key {key(name)}. {hint}")
    kind = KINDS[name]
    value = [value] if kind is _TEXTS and isinstance(value, str) else value
    fits = {
        _SWITCH: isinstance(value, bool),
        _TEXT: isinstance(value, str),
        _AMOUNT: type(value) in (str, int),
        _TEXTS: isinstance(value, list) and all(isinstance(each, str) for each in value),
    }
    if not fits[kind]:
        raise mistake(path, f"{key(name)} must be {kind}, not {value!r}.")
    return value
