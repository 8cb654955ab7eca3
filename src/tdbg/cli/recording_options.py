"""The options of a recording, as `tdbg run`, `tdbg debug` and `%%tdbg` take them."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tdbg.cli import pyproject
from tdbg.cli.arguments import Parser, add_out_option, add_silence_option, silenced
from tdbg.errors import UsageError
from tdbg.notices import say
from tdbg.options import ENGINES, Options
from tdbg.recording import folder


def add(parser: Parser) -> None:
    add_out_option(parser)
    parser.add_argument(
        "--keep-going",
        action=argparse.BooleanOptionalAction,
        help="report the first harm, and let the program finish",
    )
    parser.add_argument(
        "--light",
        action=argparse.BooleanOptionalAction,
        help="check only the loss, gradients and weights, and replay a step that shows harm",
    )
    parser.add_argument(
        "--hash",
        action=argparse.BooleanOptionalAction,
        help="hash every tensor, so that `tdbg diff` is exact, in any step of a long run",
    )
    parser.add_argument(
        "--engine",
        metavar="|".join(ENGINES),
        help="how ops are captured (default: auto, which is native where that can run)",
    )
    parser.add_argument(
        "--max-disk", metavar="SIZE", help="disk for the recording, such as 500MB (default: 2GB)"
    )
    parser.add_argument(
        "--max-memory", metavar="SIZE", help="memory for tdbg in each process (default: 1GB)"
    )
    parser.add_argument(
        "--steps",
        metavar="A:B",
        help="keep the ops and values of steps A up to, but not including, B; others run light",
    )
    parser.add_argument(
        "--watch",
        action="append",
        default=[],
        metavar="CONDITION",
        help="check tensors in each step: a condition such as 'gradient_too_large max_gt=10 stop', "
        "an expression, recommended, or a TOML file (repeatable)",
    )
    add_silence_option(parser)
    parser.add_argument(
        "--dump",
        action="append",
        default=[],
        metavar="NODE[:SLOT[:DEBUG_OP]]",
        help="dump these tensors in each step. NODE is a name or a pattern such as 'head/*'; "
        "DEBUG_OP is DebugIdentity (the values), DebugNanCount or DebugNumericSummary. "
        "@FILE reads tfdbg's DebugOptions (repeatable)",
    )
    parser.add_argument(
        "--to",
        action="append",
        default=[],
        metavar="URL",
        help="send dumps to file://FOLDER, grpc://HOST:PORT or memcbk://KEY "
        "(repeatable; default: into the recording)",
    )
    parser.add_argument(
        "--no-settings", action="store_true", help="ignore [tool.tdbg] in pyproject.toml"
    )


def read(given: argparse.Namespace) -> Options:
    """The flags, and for those that were left out, the settings of the project."""
    flags = {name: getattr(given, name) for name in pyproject.KINDS}
    flags = {name: value for name, value in flags.items() if value not in (None, [])}
    options = _parsed(flags)._replace(dump=_dumped(given.dump, given.to))
    try:
        if given.no_settings or (settings := pyproject.nearest(Path())) is None:
            return options
        own = of_project(settings)
    except UsageError as error:
        raise UsageError(f"{error} --no-settings ignores the file.") from None
    if taken := [name for name in settings.values if name not in flags]:
        say(f"{folder.shown(settings.path)} sets {', '.join(map(pyproject.key, taken))}")
    return options._replace(**{name: getattr(own, name) for name in taken})


def of_project(settings: pyproject.Settings) -> Options:
    fields = {}
    for name, value in settings.values.items():
        try:
            fields[name] = getattr(_parsed({name: value}, settings.path.parent), name)
        except UsageError as error:
            why = str(error).removeprefix("--").removeprefix(pyproject.key(name)).strip()
            is_clause = str(error).startswith("--")
            raise pyproject.mistake(
                settings.path, f"{pyproject.key(name)}{' ' if is_clause else ': '}{why}"
            ) from None
    return Options(**fields)


def _parsed(values: dict[str, Any], base: Path | None = None) -> Options:
    """`base` is where the paths of watch files start, if not in the current folder."""
    lists: dict[str, Any] = {
        "silence": silenced(values.get("silence", ())),
        "watch": _watched(values.get("watch", ()), base),
    }
    return Options.parse(**values | lists)


def _dumped(specs: Sequence[str], urls: Sequence[str]) -> str:
    if not specs and not urls:
        return ""
    from tdbg.tfdbg import requests  # It needs NumPy.

    return requests.packed(requests.combined(specs, urls), is_for_environment=True)


def _watched(lines: Sequence[str], base: Path | None) -> list[dict[str, object]]:
    if not lines:
        return []
    from tdbg.watching import given  # It needs NumPy.

    if base is not None:
        lines = [str(base / line) if os.path.isfile(base / line) else line for line in lines]
    watchpoints = given.distinct(each for line in lines for each in given.read(line, "--watch"))
    return [watchpoint.fields for watchpoint in watchpoints]
