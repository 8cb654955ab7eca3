"""Commands that steer the prompt itself."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from tdbg.commands import groups, settings
from tdbg.commands.arguments import natural, regex
from tdbg.commands.command import Argument, command
from tdbg.commands.confined import patterns
from tdbg.commands.cursor import Cursor
from tdbg.commands.history import History
from tdbg.commands.views import Definitions, Paragraph, Phrase, Request, Table, Text, View
from tdbg.errors import UsageError
from tdbg.version import VERSION

_UNSAVED = "A change from the web page lasts until its server exits."


def _setting_names(cursor: Cursor, before: Sequence[str], word: str) -> Iterable[str]:
    return settings.SETTINGS


def _setting_values(cursor: Cursor, before: Sequence[str], word: str) -> Iterable[str]:
    return settings.choices(before[-1]) if before[-1] in settings.SETTINGS else ()


@command(
    "config",
    "cfg",
    group=groups.PROMPT,
    arguments=[
        Argument(
            "action",
            value="show|set",
            choices=("show", "set"),
            count="optional",
            help="list the settings, or change one",
        ),
        Argument("name", value="NAME", count="optional", complete=_setting_names, help="a setting"),
        Argument(
            "value", value="VALUE", count="optional", complete=_setting_values, help="its new value"
        ),
    ],
    examples=[("config set graph_recursion_depth 3", "let `li -r` go three levels deep")],
)
def config(cursor: Cursor, action: str | None, name: str | None, value: str | None) -> View:
    """Show or change the settings, which are saved."""
    if action == "set":
        if name is None or value is None:
            raise UsageError("`config set` needs a setting's name and its value.")
        if cursor.is_confined:
            setattr(cursor.settings, name, settings.parse(name, value))
        else:
            settings.change(cursor.settings, name, value)
    elif name is not None:
        raise UsageError("`config show` takes nothing more. To change a setting, use `config set`.")
    values = {each: getattr(cursor.settings, each) for each in settings.SETTINGS}
    rows: list[tuple[Text, Text]] = []
    for each, field in settings.SETTINGS.items():
        shown = Phrase(str(values[each]).lower(), "good" if each == name else "strong")
        rows.append(([f"{each} = ", shown], field.metadata["meaning"].replace("`", "")))
    saved = f"They are saved in {settings.path()}"
    where = Paragraph(Phrase(_UNSAVED if cursor.is_confined else saved, "faint"))
    return View({"settings": values}, [Definitions(rows), where])


@command(
    "mouse",
    "m",
    group=groups.PROMPT,
    arguments=[
        Argument(
            "state",
            value="on|off",
            choices=("on", "off"),
            count="optional",
            help="the new state (default: the other one)",
        )
    ],
    examples=[("mouse off", "leave the mouse to the terminal, to select text")],
)
def mouse(cursor: Cursor, state: str | None) -> View:
    """Switch whether the UI takes the mouse."""
    state = state or ("off" if cursor.settings.mouse_mode else "on")
    settings.change(cursor.settings, "mouse_mode", state)
    return View({"mouse_mode": state == "on"}, request=Request("notice", f"The mouse is {state}."))


@command(
    "history",
    group=groups.PROMPT,
    arguments=[
        Argument(
            "count",
            value="N",
            parse=natural,
            default=20,
            count="optional",
            help="how many (default: 20)",
        )
    ],
    examples=[("history 5", "the last five")],
)
def history(cursor: Cursor, count: int) -> View:
    """List the latest commands that were typed at a prompt."""
    lines = History().lines[-count:] if count else []
    rows = [[Phrase(f"{len(lines) - at}", "faint"), Phrase(s, "", s)] for at, s in enumerate(lines)]
    return View({"commands": lines}, [Table(rows) if rows else Paragraph("There are none.")])


@command("prev", group=groups.PROMPT, examples=[("prev", "")])
def previous(cursor: Cursor) -> View:
    """Go back to the output before this one, and to its step and rank."""
    return View({}, request=Request("prev"))


@command("next", group=groups.PROMPT, examples=[("next", "")])
def following(cursor: Cursor) -> View:
    """Go forward again, after `prev`."""
    return View({}, request=Request("next"))


@command(
    "/",
    group=groups.PROMPT,
    arguments=[Argument("pattern", value="REGEX", count="optional", help="what to look for")],
    examples=[("/NaN|Inf", "highlight these, and go to the first"), ("/", "go to the next")],
)
def search(cursor: Cursor, pattern: str) -> View:
    """Search the output that is shown. The plain prompt prints the lines that match."""
    if (compiled := regex(pattern) if pattern else None) is not None:
        patterns.check(cursor, compiled, is_for_lines=True)
    return View({"pattern": pattern}, request=Request("search", compiled))


@command(
    "@",
    group=groups.PROMPT,
    arguments=[Argument("index", value="[I,J,...]", help="the element's index")],
    examples=[("@[2, 10]", "after `pt -a`, go to that element")],
)
def scroll(cursor: Cursor, index: str) -> View:
    """Scroll to an element of the tensor that is shown."""
    if not re.fullmatch(r"\[?\s*(-?\d{1,18}\s*(,\s*-?\d{1,18}\s*)*,?)?\s*\]?", index) or not index:
        raise UsageError(f"@ takes an index such as @[2, 10], not {index!r}.")
    numbers = tuple(map(int, re.findall(r"-?\d+", index)))
    return View({"index": numbers}, request=Request("scroll", numbers))


@command("version", "ver", group=groups.PROMPT, examples=[("version", "")])
def version(cursor: Cursor) -> View:
    """Show the version of tdbg, and those of what made the recording."""
    part = cursor.any_part
    recorded = {"tdbg": cursor.job.manifest["tdbg"]} | (part.status.versions if part else {})
    recorded = {name: number for name, number in recorded.items() if number}
    made_with = ", ".join(f"{name} {number}" for name, number in recorded.items()) or "tfdbg"
    rows = [["This is", f"tdbg {VERSION}"], ["Recorded with", made_with]]
    return View({"version": VERSION, "recorded_with": recorded}, [Table(rows)])


@command("exit", "quit", "q", group=groups.PROMPT, examples=[("exit", "")])
def leave(cursor: Cursor) -> View:
    """Leave the prompt."""
    return View({}, request=Request("exit"))


COMMANDS = [previous, following, search, scroll, mouse, config, history, version, leave]
