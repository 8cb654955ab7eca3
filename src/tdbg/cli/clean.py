"""`tdbg clean`."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from tdbg.cli.arguments import Parser
from tdbg.errors import USAGE_STATUS, UsageError
from tdbg.notices import say, show
from tdbg.recording import folder
from tdbg.recording.home import default_home

if TYPE_CHECKING:
    from tdbg.control.stock import Entry

SUMMARY = "remove recordings"

_USAGE = "tdbg clean [REC]... [--all] [--keep N] [--older-than AGE] [--dry-run]"

_DESCRIPTION = """\
Remove the recordings that you name, or else those in $TDBG_DIR or ./.tdbg.
One stays if it is being written, holds a file that tdbg did not write, or is
itself a symbolic link."""

_EPILOG = """\
examples:
  tdbg clean --all --dry-run
  tdbg clean --keep 5 --older-than 7d
  tdbg clean runs/a runs/b"""

_SECONDS = {"m": 60, "h": 3600, "d": 24 * 3600, "w": 7 * 24 * 3600}


def main(arguments: Sequence[str]) -> int:
    parser = Parser("tdbg clean", _USAGE, _DESCRIPTION, _EPILOG)
    parser.add_argument("recordings", nargs="*", metavar="REC", help="a recording's folder")
    parser.add_argument("--all", action="store_true", help="remove all of them")
    parser.add_argument("--keep", type=int, metavar="N", help="spare the latest N")
    parser.add_argument(
        "--older-than", metavar="AGE", help="spare those written within AGE: 30m, 12h, 7d or 2w"
    )
    parser.add_argument("-n", "--dry-run", action="store_true", help="only say what would go")
    given = parser.parse(arguments)
    is_sparing = given.keep is not None or given.older_than is not None
    if not (given.recordings or given.all or is_sparing):
        parser.error("name recordings, or give --all, --keep N or --older-than AGE")
    if given.all and (given.recordings or is_sparing):
        parser.error("--all does not go with names, --keep or --older-than")
    if (given.keep or 0) < 0:
        parser.error("--keep takes a number from 0 up")
    chosen = _chosen(given)

    from tdbg.commands.cells import counted, size

    verb, sizes, status = "would remove" if given.dry_run else "removed", [], 0
    for entry in chosen:
        name, its_size = folder.shown(entry.path), entry.size
        try:
            if obstacle := entry.obstacle:
                say(f"{name} stays: {obstacle}.")
                status = USAGE_STATUS if given.recordings else status
                continue
            if not given.dry_run:
                entry.remove()
        except OSError as error:
            say(f"cannot remove {name}: {error.strerror}.")
            status = USAGE_STATUS
            continue
        sizes.append(its_size)
        show(f"{verb} {name} ({size(its_size)})")
    show(f"{verb} {counted(len(sizes), 'recording')}, {size(sum(sizes))} in all")
    return status


def _chosen(given: argparse.Namespace) -> list[Entry]:
    from tdbg.control import stock

    age = None if given.older_than is None else _seconds(given.older_than)
    if given.recordings:
        paths = [folder.named(name) for name in given.recordings]
        named = {os.path.abspath(path): stock.Entry(path) for path in paths}
        entries = sorted(named.values(), key=lambda entry: entry.created)
    else:
        entries, problems = stock.entries(default_home())
        for problem in problems:
            say(f"{problem} It stays.")
    oldest = entries[: max(len(entries) - (given.keep or 0), 0)]
    return [entry for entry in oldest if age is None or entry.idle_seconds > age]


def _seconds(age: str) -> float:
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([mhdw])", age.strip(), re.ASCII)
    if match is None:
        raise UsageError(f"--older-than takes an age such as 30m, 12h, 7d or 2w, not {age!r}.")
    return float(match[1]) * _SECONDS[match[2]]
