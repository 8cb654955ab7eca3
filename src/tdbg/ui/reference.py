"""The command reference, as Markdown. `python -m tdbg.ui.reference` prints it."""

from __future__ import annotations

import sys
import textwrap
from collections.abc import Iterator, Sequence

from tdbg.commands import builtin, settings
from tdbg.commands.command import Command
from tdbg.commands.help import by_group, label, paragraphs

_WIDTH = 120
_HEAD = """\
<!-- Made from the registry: python -m tdbg.ui.reference > docs/commands.md -->
# Commands

These work at the prompt of `tdbg open`, after its `-c`, and in `Recording.run`.
[The prompt](open.md) says how a line is read. The examples work on the recording of
`tdbg demo`, or on its model under `tdbg debug`."""


def markdown() -> str:
    groups = by_group(builtin.registry())
    contents = [(title, ", ".join(map(_link, commands))) for title, commands in groups.items()]
    blocks = [_HEAD, _table(("Group", "Commands"), contents)]
    for title, commands in groups.items():
        blocks += [f"## {title}", *(block for each in commands for block in _blocks(each))]
    rows = [
        (
            f"`{name}`",
            str(field.default).lower(),
            settings.accepted(name),
            field.metadata["meaning"],
        )
        for name, field in settings.SETTINGS.items()
    ]
    blocks += ["## Settings", _table(("Setting", "Default", "Takes", "Meaning"), rows)]
    return "\n\n".join(blocks) + "\n"


def _link(command: Command) -> str:
    name = f"`{command.name}`"
    return f"[{name}](#{command.name})" if command.name.isalpha() else name


def _blocks(command: Command) -> Iterator[str]:
    yield f"### `{command.name}`"
    yield f"```text\n{command.usage}\n```"
    summary, *details = paragraphs(command)
    others = ", ".join(f"`{name}`" for name in command.names[1:])
    for text in (summary + (f" Also called {others}." if others else ""), *details):
        yield textwrap.fill(text, _WIDTH, break_long_words=False, break_on_hyphens=False)
    if command.arguments:
        yield _table(
            ("Argument", "Meaning"), [(f"`{label(a)}`", a.help) for a in command.arguments]
        )
    if examples := [
        (line, why) for line, why in command.examples if (line, why) != (command.name, "")
    ]:
        width = max(len(line) for line, _ in examples)
        lines = (f"{line:{width}}  # {why}" if why else line for line, why in examples)
        yield "```text\n" + "\n".join(lines) + "\n```"


def _table(titles: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> str:
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in (titles, *rows)]
    lines.insert(1, " | ".join(["---"] * len(titles)))
    return "\n".join(f"| {line} |" for line in lines)


if __name__ == "__main__":
    sys.stdout.write(markdown())
