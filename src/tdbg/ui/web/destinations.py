"""The page that shows what a link's command would print, where there is one."""

from __future__ import annotations

import functools
import re

from tdbg.commands import words

Destination = tuple[str, dict[str, str]]

_BARE = {
    "lt": "tensors",
    "ls": "source",
    "ir": "ops",
    "hits": "watchpoints",
    "report": "overview",
    "ranks": "ranks",
}
_NAMED = {"pt": ("tensor", "name"), "ir": ("ops", "scope"), "ni": ("graph", "node")}


@functools.lru_cache(maxsize=4096)
def destination(command: str) -> Destination | None:
    name, *rest = [word.text for word in words.split(command)] or [""]
    params = {}
    for key in ("step", "rank"):
        if f"--{key}" in rest[:-1]:
            at = rest.index(f"--{key}")
            params[key], rest = rest[at + 1], rest[:at] + rest[at + 2 :]
    if rest[:1] == ["--"]:
        rest = rest[1:]
    elif any(word.startswith("-") for word in rest):
        return None
    if not rest:
        return (_BARE[name], params) if name in _BARE else None
    if len(rest) > 1:
        return None
    if name == "ps" and (place := re.fullmatch(r"(.+):(\d+)", rest[0])):
        return "source", {"file": place[1], "line": place[2]} | params
    if name in _NAMED and not rest[0].endswith("]"):
        page, key = _NAMED[name]
        return page, {key: rest[0]} | params
    return None
