"""The options that `lp` and `ps` share, and the way back from a choice to its options."""

from __future__ import annotations

import re

from tdbg.analysis.profile.choosing import Choice, Interval
from tdbg.commands.arguments import node_names, op_names, pattern
from tdbg.commands.command import Argument
from tdbg.commands.profile.units import UNITS
from tdbg.errors import UsageError

DEVICE = pattern("-d", "--device_name_filter", help="only ops on such a device")
NAME = pattern(
    "-n", "--node_name_filter", complete=node_names, help="only nodes whose name has a match"
)
UNIT = Argument("--time_unit", value="UNIT", choices=[*UNITS], help="us (the default), ms or s")
AVERAGE = Argument(
    "-a", "--average", help="take each node's median times over up to 16 steps around this one"
)

_FLAGS = {
    "device": "-d",
    "name": "-n",
    "op": "--op_type_filter",
    "file": "-f",
    "first_line": "--min_lineno",
    "stop_line": "--max_lineno",
    "total_time": "-e",
    "op_time": "-o",
    "start": "--start_time",
    "phase": "--phase",
    "module": "--module",
    "place": "--line",
}


def op_type(*short: str) -> Argument:
    return pattern(
        *short, "--op_type_filter", complete=op_names, help="only ops whose type has a match"
    )


def place(text: str) -> str:
    if not re.fullmatch(r".*:\d+", text, re.DOTALL):
        raise UsageError(f"{text!r} is no line. Write one as train.py:12.")
    return text.removeprefix("./")


def spelled(choice: Choice, unit: str, *, is_average: bool) -> list[object]:
    words: list[object] = []
    for field, flag in _FLAGS.items():
        if (value := getattr(choice, field)) is not None:
            value = value.pattern if isinstance(value, re.Pattern) else value
            words += flag, value.text if isinstance(value, Interval) else value
    return [*words, *["--time_unit", unit] * (unit != "us"), *["-a"] * is_average]


def exactly(text: str) -> re.Pattern[str]:
    return re.compile(f"^{re.escape(text)}$")
