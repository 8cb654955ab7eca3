"""`tdbg list`."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tdbg.cli.arguments import Parser
from tdbg.errors import UsageError
from tdbg.notices import say
from tdbg.recording import folder
from tdbg.recording.home import default_home

if TYPE_CHECKING:
    from tdbg.control.stock import Entry

SUMMARY = "list the recordings in a folder"

_DESCRIPTION = """\
List the recordings in a folder, the latest last: when each began, how it
ended, its size and its command."""

_EPILOG = """\
examples:
  tdbg list                those that were made with no --out
  tdbg list runs --json"""

_WIDEST_COMMAND = 60


def main(arguments: Sequence[str]) -> int:
    parser = Parser("tdbg list", "tdbg list [FOLDER] [--json]", _DESCRIPTION, _EPILOG)
    parser.add_argument(
        "folder", nargs="?", metavar="FOLDER", help="(default: $TDBG_DIR, else ./.tdbg)"
    )
    parser.add_argument("--json", action="store_true", help="print JSON, for scripts")
    given = parser.parse(arguments)
    if given.folder is not None and not os.path.exists(given.folder):
        raise UsageError(f"cannot list {given.folder}: no such folder.")
    home = default_home() if given.folder is None else Path(given.folder)

    from tdbg.commands.views import Table, View
    from tdbg.control import stock
    from tdbg.ui import json, plain
    from tdbg.ui.layout import Document

    is_one = (home / folder.MANIFEST).is_file() and (home / folder.PARTS).is_dir()
    entries, problems = ([stock.Entry(home)], []) if is_one else stock.entries(home)
    for problem in problems:
        say(problem)
    recordings = [_data(entry) for entry in entries]
    rows = [["Recording", "Began", "Status", "Steps", "Size", "Command"], *map(_row, recordings)]
    view = View({"recordings": recordings}, [Table(rows, has_header=True)])
    if given.json:
        json.show(view, sys.stdout)
    elif recordings:
        unbounded = plain.page_of(sys.stdout)._replace(width=sys.maxsize)  # A line for each.
        plain.write(Document(view.parts, unbounded), sys.stdout)
    else:
        say(f"there is no recording in {folder.shown(home)}.")
    return 0


def _data(entry: Entry) -> dict[str, Any]:
    from tdbg.analysis.job import Job

    try:
        job = Job(entry.path)
        status, steps = job.status, job.steps
    except Exception:  # One damaged recording must not hide the others.
        status, steps = "damaged", 0
    return {
        "path": folder.shown(entry.path),
        "created": entry.created.isoformat(),
        "status": status,
        "running": entry.is_being_written,
        "steps": steps,
        "bytes": entry.size,
        "command": entry.command,
    }


def _row(data: dict[str, Any]) -> list[str]:
    from tdbg.commands.cells import size

    words = data["command"]
    command = shlex.join([*map(os.path.basename, words[:1]), *words[1:]])
    status = data["status"]
    if data["running"]:
        status = "running" if status == "incomplete" else f"{status}, running"
    return [
        data["path"],
        data["created"][:16].replace("T", " "),
        status,
        f"{data['steps']:,}",
        size(data["bytes"]),
        command if len(command) <= _WIDEST_COMMAND else f"{command[: _WIDEST_COMMAND - 3]}...",
    ]
