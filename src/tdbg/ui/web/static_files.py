"""The files of the page, which ship in the package."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

STATIC = Path(__file__).with_name("static")
_TYPES = {".js": "text/javascript", ".svg": "image/svg+xml"}


def served() -> dict[str, tuple[str, str]]:
    """The text and the type of each, by its path in a URL. A request never names a file.

    They are read once, so that an upgrade of tdbg does not mix two versions in an open page.
    """
    files = {
        path.relative_to(STATIC).as_posix(): (path.read_text("utf-8"), _TYPES[path.suffix])
        for path in STATIC.rglob("*")
        if path.suffix in _TYPES
    }
    # The deeper a sheet lies, the more special it is, so the later it comes.
    sheets = sorted(STATIC.rglob("*.css"), key=lambda path: (len(path.parts), path))
    return files | {"all.css": (styles(sheets), "text/css")}


def styles(sheets: Iterable[str | Path]) -> str:
    return "".join((STATIC / sheet).read_text("utf-8") for sheet in sheets)
