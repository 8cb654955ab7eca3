"""The commands and arguments that a confined cursor may run. All others are refused.

Before adding one, see that it opens no file, and that its expressions go through
`values.expressions` or `filters`.
"""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NoReturn

from tdbg.commands.command import Argument, Command
from tdbg.commands.cursor import Cursor
from tdbg.errors import UsageError

LONGEST_LINE = 8000
_DISPLAY = "all ranges numeric_summary first_bad histogram heat_map step rank"
_WALK = "name recursive depth op_type control step rank"
_NAME_FILTERS = "node_name_filter op_type_filter tensor_dtype_filter filter_exclude_node_names"
_PROFILE = "device_name_filter node_name_filter op_type_filter time_unit average step rank"

# By each command's first name, the keys of its arguments.
ALLOWED = {
    "report": "full rank",
    "findings": "",
    "why": "name full step rank",
    "diff": "rtol atol all",
    "steps": "rank",
    "goto": "where rank",
    "rank": "name to",
    "ranks": "figure ranks steps all",
    "ri": "step rank",
    "reload": "",
    "lt": f"{_NAME_FILTERS} tensor_filter sort_by reverse step rank",
    "pt": f"name number {_DISPLAY}",
    "pf": f"name {_DISPLAY}",
    "eval": f"expression {_DISPLAY}",
    "compare": f"name against against_rank tolerance largest {_DISPLAY}",
    "trend": "name statistic scale step rank",
    "ni": "name attributes dumps traceback step rank",
    "li": _WALK,
    "lo": _WALK,
    "ir": "name phase traceback step rank",
    "tree": "scope depth step rank",
    "ps": f"name tensors line_begin max_elements_per_line init_line costs cost_type {_PROFILE}",
    "lp": "file_path_filter min_lineno max_lineno execution_time op_time start_time phase module "
    f"line by sort_by reverse {_PROFILE}",
    "ls": "path_filter node_name_filter step rank",
    "watch": "line",
    "unwatch": "number",
    "hits": "name watchpoint step",
    "recheck": "number step",
    "conditions": "",
    "invoke_stepper": "",
    "lsn": "lower_bound upper_bound",
    "step": "num_times",
    "s": "num_times",
    "cont": "name restore_variable_values invalidate_from_updated_variables",
    "back": "num_times",
    "inject": "name expression",
    "uninject": "name",
    "restore": "",
    "exit_stepper": "",
    "whatif": "name change step rank",
    "run": f"times no_debug profile till_filter_pass {_NAME_FILTERS}",
    "continue": "",
    "pause": "",
    "where": "",
    "output": "",
    "terminate": "",
    "detach": "",
    "break": "place tensor_filter",
    "delete": "number",
    "help": "name",
    "config": "action name value",
    "version": "",
    "prev": "",
    "next": "",
    "/": "pattern",
    "@": "index",
    "exit": "",
}

_AT_A_TERMINAL = "Use it in `tdbg open`."
# What to do instead, by a command's first name or an argument's key.
INSTEAD = {
    "write_path": "It would write a file. Download the values from the tensor's page, or use "
    "`tdbg open`.",
    "trace": "It would write a file. Download it from the Profile tab, or use `tdbg open`.",
    "other": "It would name a folder. Start `tdbg web` with --against.",
    "mouse": "It is a setting of the terminal UI.",
    "history": _AT_A_TERMINAL,
}


def allows(cursor: Cursor, command: Command, argument: Argument | None = None) -> bool:
    if not cursor.is_confined:
        return True
    if command.name not in ALLOWED or not cursor.registry.is_built_in(command):
        return False
    return argument is None or argument.key in ALLOWED[command.name].split()


def admit(cursor: Cursor, command: Command, line: str) -> Command:
    if not allows(cursor, command):
        _refuse(f"`{command.name}`", command.name)
    if cursor.is_confined and len(line) > LONGEST_LINE:
        raise UsageError(f"a command from the page has {LONGEST_LINE:,} characters at most.")
    return command


def parse(cursor: Cursor, command: Command, words: Sequence[str]) -> dict[str, Any]:
    """As `Command.parse`. An argument that is not allowed is not even read."""
    barred = [each for each in command.arguments if not allows(cursor, command, each)]
    if barred:
        arguments = (_unreadable(each) if each in barred else each for each in command.arguments)
        command = replace(command, arguments=tuple(arguments))
    values = command.parse(words)
    for each in barred:
        if values[each.key] and values[each.key] != each.default:  # a switch
            _refuse(each.names[0], each.key)
    return values


def _unreadable(argument: Argument) -> Argument:
    barred = copy.copy(argument)
    barred.parse = lambda text: _refuse("it", argument.key)
    return barred


def _refuse(what: str, key: str) -> NoReturn:
    raise UsageError(f"{what} is not for the web page. {INSTEAD.get(key, _AT_A_TERMINAL)}")
