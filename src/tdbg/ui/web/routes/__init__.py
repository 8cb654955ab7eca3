"""The page's own API, which is private. Each module of this package adds its routes."""

from __future__ import annotations

import functools
import importlib
import math
import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from tdbg.commands.cursor import Cursor
from tdbg.errors import UsageError
from tdbg.recording.part import Part
from tdbg.ui import json
from tdbg.ui.web.desk import Desk
from tdbg.ui.web.encoding import from_page

_T = TypeVar("_T")
_V = TypeVar("_V")
_REQUIRED: Any = object()


class Binary(NamedTuple):
    """With a `file_name`, the browser saves it. `content` may come in pieces, made with no lock."""

    content: bytes | Iterable[bytes]
    file_name: str | None = None


class Query:
    """A request's parameters. One that is missing or malformed raises a UsageError."""

    def __init__(self, desk: Desk, fields: Mapping[str, Any]) -> None:
        self.desk, self._fields = desk, fields

    def text(self, name: str, default: _T = _REQUIRED) -> str | _T:
        return self._read(name, default, str, "a text")

    def integer(self, name: str, default: _T = _REQUIRED) -> int | _T:
        return self._read(name, default, int, "a whole number")

    def number(self, name: str, default: _T = _REQUIRED) -> float | _T:
        return self._read(name, default, _finite, "a number")

    def part(self) -> Part | None:
        """That of the rank which the page shows."""
        return self.desk.part_named(self.text("rank", None))

    def columns(self) -> int:
        """How many characters fit across the page."""
        return min(max(self.integer("columns", 120), 40), 400)

    def flag(self, name: str) -> bool:
        return str(self._fields.get(name, "")).lower() in ("1", "true")

    def choice(self, name: str, choices: Sequence[str]) -> str:
        """The first is the default."""
        if (given := self.text(name, choices[0])) not in choices:
            raise UsageError(f"{name} is one of {', '.join(choices)}; not {given!r}.")
        return given

    def _read(self, name: str, default: _T, parse: Callable[[str], _V], what: str) -> _V | _T:
        if (given := self._fields.get(name)) in (None, ""):
            if default is _REQUIRED:
                raise UsageError(f"{name} is missing.")
            return default
        try:
            return parse(from_page(str(given)))
        except ValueError:
            raise UsageError(f"{name} must be {what}, not {str(given)[:40]!r}.") from None


Handler = Callable[[Cursor, Query], Mapping[str, Any] | Binary]


class Route(NamedTuple):
    handler: Handler
    method: str
    waits: bool

    def answer(self, desk: Desk, fields: Mapping[str, Any]) -> Any:
        """A `Binary`, or strict JSON."""
        query = Query(desk, fields)
        if not self.waits:
            return json.strict(self.handler(desk.shell.cursor, query))
        with desk.working():
            cursor = desk.shell.cursor
            if self.method != "GET":
                if cursor.stepper is None:  # Moving would close it.
                    cursor.switch_to(query.part())
                return self._result(cursor, query)
            with (
                cursor.looking_at(query.part(), as_own=True),
                cursor.visiting(query.integer("step", None)),
            ):
                return self._result(cursor, query)

    def _result(self, cursor: Cursor, query: Query) -> Any:
        result = self.handler(cursor, query)
        return result if isinstance(result, Binary) else json.strict(result)


_ROUTES: dict[str, Route] = {}


def route(path: str, method: str = "GET", *, waits: bool = True) -> Callable[[Handler], Handler]:
    """Serves `api/PATH`. A GET changes nothing, and looks where `rank` and `step` say.

    One that does not wait for its turn must not touch the cursor.
    """

    def add(handler: Handler) -> Handler:
        _ROUTES[path] = Route(handler, method, waits)
        return handler

    return add


@functools.cache
def all_routes() -> dict[str, Route]:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    return _ROUTES


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError
    return number
