"""`help`, drawn from the registry."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from tdbg.commands import groups, words
from tdbg.commands.command import Argument, Command, command
from tdbg.commands.cursor import Cursor
from tdbg.commands.registry import Registry
from tdbg.commands.views import (
    Definitions,
    Lines,
    Paragraph,
    Phrase,
    Section,
    Text,
    View,
    ViewPart,
)

_FOOTNOTE = (
    "`help COMMAND` gives its options and examples. Tab completes. `COMMAND > FILE` writes the "
    "output to a file, and `>>` adds to one. In the terminal UI, F1 shows the keys."
)
_ON_PAGE = (
    "`help COMMAND` gives its options and examples. On the web page no command names a file, and "
    "an expression has NumPy's arithmetic but no other Python. Keys: `1` to `8` choose a tab, "
    "`[` and `]` the step, and `{` and `}` the rank. `:` goes to this prompt, and `/` to a page's "
    "search box."
)


def _command_names(cursor: Cursor, before: Sequence[str], word: str) -> Iterable[str]:
    return sorted(cursor.registry.by_name)


@command(
    "help",
    "h",
    "?",
    group=groups.PROMPT,
    arguments=[
        Argument(
            "name",
            value="COMMAND",
            count="optional",
            complete=_command_names,
            help="any name of it",
        )
    ],
    examples=[("help pt", "")],
)
def show_help(cursor: Cursor, name: str | None) -> View:
    """List the commands, or describe one."""
    registry = cursor.registry
    if name is not None:
        return _page(registry, registry.find(name))
    parts: list[ViewPart] = []
    if registry.introduction:
        parts.append(Lines(registry.introduction.splitlines()))
    for title, commands in by_group(registry).items():
        rows = [(_names(registry, each), _with_code(each.summary)) for each in commands]
        parts.append(_titled(title, Definitions(rows, term_width=22)))
    data = {
        "introduction": registry.introduction,
        "commands": [_data(registry, each) for each in registry.commands],
    }
    return View(
        data, [*parts, Paragraph(_with_code(_ON_PAGE if cursor.is_confined else _FOOTNOTE))]
    )


def by_group(registry: Registry) -> dict[str, list[Command]]:
    groups: dict[str, list[Command]] = {}
    for each in registry.commands:
        groups.setdefault(each.group, []).append(each)
    return groups


def paragraphs(described: Command) -> list[str]:
    return [" ".join(text.split()) for text in described.description.split("\n\n") if text.strip()]


def label(argument: Argument) -> str:
    """Such as "-d, --depth N"."""
    return f"{', '.join(argument.names) * argument.is_option} {argument.value}".strip()


def _page(registry: Registry, described: Command) -> View:
    parts: list[ViewPart] = [Paragraph(Phrase(described.usage, "strong"))]
    parts += [Paragraph(_with_code(text)) for text in paragraphs(described)]
    if others := registry.names_of(described)[1:]:
        parts.append(Paragraph(f"Also called {', '.join(others)}."))
    if rows := [(label(a), _with_code(a.help)) for a in described.arguments if a.help]:
        parts.append(_titled("Arguments", Definitions(rows)))
    if examples := [(Phrase(line, "command"), _with_code(s)) for line, s in described.examples]:
        parts.append(_titled("Examples", Definitions(examples)))
    return View(_data(registry, described), parts)


def _titled(title: str, part: ViewPart) -> Section:
    return Section("", [Paragraph(Phrase(title, "strong")), part])


def _names(registry: Registry, listed: Command) -> Text:
    first, *others = registry.names_of(listed)
    link = Phrase(first, "command", words.join("help", first))
    return [link, Phrase("".join(f", {name}" for name in others[:1]), "faint")]


def _with_code(text: str) -> Text:
    if text.count("`") % 2:
        return text
    return [Phrase(s, "command" if at % 2 else "") for at, s in enumerate(text.split("`"))]


def _data(registry: Registry, described: Command) -> dict[str, Any]:
    name, *aliases = registry.names_of(described)
    return {
        "name": name,
        "aliases": aliases,
        "usage": described.usage,
        "description": described.description,
        "arguments": [
            {"names": a.names, "value": a.value, "help": a.help} for a in described.arguments
        ],
        "examples": [line for line, _ in described.examples],
    }
