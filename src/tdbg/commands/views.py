"""What a command gives: data for programs, and parts for people. Front ends render both."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, NamedTuple, TypeVar, overload

Tone = Literal["bad", "good", "warn", "strong"]
Syntax = Literal["keyword", "string", "number", "comment"]
Style = Literal["", "faint", "gutter", "command", "highlight"] | Tone | Syntax

_T = TypeVar("_T")


class Phrase(NamedTuple):
    """Literal text. With a `command`, it is a link. `color` is "#rrggbb", for figures."""

    text: str
    style: Style = ""
    command: str = ""
    color: str = ""


Text = str | Phrase | list[str | Phrase]


def phrases(text: Text) -> list[Phrase]:
    pieces = text if isinstance(text, list) else [text]
    return [Phrase(piece) if isinstance(piece, str) else piece for piece in pieces]


def unstyled(text: Text) -> str:
    return "".join(phrase.text for phrase in phrases(text))


class Lazy(Sequence[_T], Generic[_T]):
    """Items that are made when they are read, so a long output costs only what is shown."""

    def __init__(self, sources: Sequence[Any], make: Callable[[Any], _T]) -> None:
        self._sources, self._make = sources, make

    def __len__(self) -> int:
        return len(self._sources)

    def __iter__(self) -> Iterator[_T]:
        return map(self._make, self._sources)

    @overload
    def __getitem__(self, at: int) -> _T: ...
    @overload
    def __getitem__(self, at: slice) -> Lazy[_T]: ...
    def __getitem__(self, at: int | slice) -> _T | Lazy[_T]:
        if isinstance(at, slice):
            return Lazy(self._sources[at], self._make)
        return self._make(self._sources[at])


class ViewPart:
    """Plain data. `ui.layout` turns each kind into lines."""


@dataclass(frozen=True)
class Headline(ViewPart):
    text: str
    tone: Tone


@dataclass(frozen=True)
class Paragraph(ViewPart):
    """Code is wrapped only on a screen, so that a file gets it on one line."""

    text: Text
    is_code: bool = False


@dataclass(frozen=True)
class Lines(ViewPart):
    """Never wrapped. `focus` is the row to bring into sight."""

    rows: Sequence[Text]
    focus: int | None = None


@dataclass(frozen=True)
class Mark:
    """Points at characters `start` to `stop` of a line."""

    start: int
    stop: int
    label: Text
    tone: Tone


@dataclass(frozen=True)
class Source(ViewPart):
    """Numbered lines, with marks on line `marked`. `is_cut` says that the expression goes on."""

    title: Text
    lines: list[tuple[int, str]]
    marked: int
    marks: list[Mark]
    is_cut: bool = False


class CodeLine(NamedTuple):
    number: int
    code: Text
    notes: Sequence[Phrase]


@dataclass(frozen=True)
class Code(ViewPart):
    """A file's lines, each with its notes under it. `focus` is a line's number."""

    lines: Sequence[CodeLine]
    focus: int | None = None


@dataclass(frozen=True)
class Table(ViewPart):
    """A few rows, of which every cell is shown whole. A row of one cell is an aside."""

    rows: Sequence[Sequence[Text]]
    has_header: bool = False


@dataclass(frozen=True)
class Definitions(ViewPart):
    """Terms with prose beside them. A term wider than `term_width` gets a line of its own."""

    rows: Sequence[tuple[Text, Text]]
    term_width: int | None = None


@dataclass(frozen=True)
class Column:
    """On a narrow screen the highest `rank` goes first, and one may shrink to `narrowest`."""

    title: Text
    width: int
    is_number: bool = False
    rank: int = 0  # 0 always stays
    narrowest: int | None = None


@dataclass(frozen=True)
class Listing(ViewPart):
    """Any number of rows, a line each. The widths are given, so only rows in sight are made."""

    columns: list[Column]
    rows: Sequence[Sequence[Text]]
    focus: int | None = None


@dataclass(frozen=True)
class ShellCommand(ViewPart):
    """What the user can type next in their own shell."""

    command: str
    purpose: str


@dataclass(frozen=True)
class Section(ViewPart):
    """Parts with no blank line between them, and the title in the margin if there is one."""

    title: str
    parts: list[ViewPart]


class Request(NamedTuple):
    """What a command asks of the front end, in place of new output."""

    kind: Literal["exit", "prev", "next", "search", "scroll", "notice"]
    argument: Any = None


@dataclass(frozen=True)
class View:
    """`data` is JSON, in which `Lazy` items and arrays may stand for lists.

    `menu` links to what one would do next with the thing shown.
    """

    data: dict[str, Any]
    parts: list[ViewPart] = field(default_factory=list)
    menu: list[Phrase] = field(default_factory=list)
    request: Request | None = None
