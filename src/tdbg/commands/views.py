"""What a command gives: data for programs, and parts for people. Front ends render both."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

Tone = Literal["bad", "good", "warn", "plain"]


@dataclass(frozen=True)
class Headline:
    text: str
    tone: Tone


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Mark:
    """Points at characters `start` to `stop` of a line."""

    start: int
    stop: int
    label: str
    tone: Tone


@dataclass(frozen=True)
class Source:
    """Numbered lines, with marks on line `marked`. `is_cut` says that the expression goes on."""

    title: str
    lines: list[tuple[int, str]]
    marked: int
    marks: list[Mark]
    is_cut: bool = False


@dataclass(frozen=True)
class Table:
    rows: list[list[str]]
    has_header: bool = False


@dataclass(frozen=True)
class Link:
    """A command that the user can run next."""

    command: str
    purpose: str


@dataclass(frozen=True)
class Section:
    title: str
    parts: list[ViewPart]


ViewPart = Headline | Paragraph | Source | Table | Link | Section


@dataclass(frozen=True)
class View:
    data: dict[str, Any]
    parts: list[ViewPart] = field(default_factory=list)
