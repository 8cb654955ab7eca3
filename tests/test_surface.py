"""What users rely on is pinned in surface.txt: names, flags, defaults, statuses and JSON keys.

After an addition, run this with TDBG_PIN=1, which adds its lines. No line is ever taken out.
"""

import argparse
import dataclasses
import importlib
import inspect
import json
import os
import re
from pathlib import Path
from unittest import mock

import pytest

import tdbg
from tdbg import errors
from tdbg.analysis import ranks
from tdbg.analysis.findings import concerns
from tdbg.analysis.findings.rules import all_rules
from tdbg.cli import pyproject
from tdbg.cli.arguments import Parser
from tdbg.cli.main import SUBCOMMANDS, main, main_parser
from tdbg.commands import builtin
from tdbg.control.orders import TERMINATED_STATUS
from tdbg.integrations import pytest_plugin
from tdbg.options import Options

PINNED = Path(__file__).with_name("surface.txt")
RECORDINGS = Path(__file__).with_name("recordings") / "format1"
MADE_BY_USERS = ("DebugOptions", "TensorWatch")
PROTOCOLS = ("__array__", "_repr_html_")
# Their keys are pinned at any depth. Those of the others at the top, as some have names for keys.
DEEP_LINES = ("lt", "pt sqrt_1:0", "ni sqrt_1")
OTHER_LINES = (
    *("conditions", "eval 1", "findings", "goto 0", "hits", "ir", "li sqrt_1", "lo sqrt_1", "lp"),
    *("ls", "ps", "ri", "steps", "tree", "trend loss", "version", "watch", "why sqrt_1:0"),
)


def of_function(name, function):
    """The first line has what a caller must give, so that a new demand changes it."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    variadic = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    required = [p.name for p in parameters if p.default is p.empty and p.kind not in variadic]
    yield f"{name}({', '.join(required)})"
    for at, each in enumerate(parameters):
        if each.kind in variadic:
            yield f"{name}({variadic[each.kind]}{each.name})"
        else:
            place = {each.KEYWORD_ONLY: "*", each.POSITIONAL_ONLY: f"#{at} /"}.get(
                each.kind, f"#{at}"
            )
            default = "" if each.default is each.empty else f"={each.default!r}"
            yield f"{name}({place} {each.name}{default})"


def of_class(name, kind):
    if issubclass(kind, BaseException):
        yield f"{name} is a {kind.__base__.__name__}"
        return
    if kind.__name__ in MADE_BY_USERS:
        yield from of_function(name, kind)
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    for member in {*vars(kind), *(field.name for field in fields)}:
        if member in PROTOCOLS or not member.startswith("_"):
            value = getattr(kind, member, None)
            is_method = inspect.isroutine(value) and callable(value)
            yield from of_function(f"{name}.{member}", value) if is_method else [f"{name}.{member}"]


def of_python():
    for name in tdbg.__all__:
        yield (whole := f"tdbg.{name}")
        if inspect.isclass(value := getattr(tdbg, name)):
            yield from of_class(whole, value)
        elif callable(value):
            yield from of_function(whole, value)


def of_parser(name, parser):
    yield name
    needed = [a.metavar or a.dest for a in parser.actions if a.required and a.nargs != "*"]
    yield f"{name} needs {' '.join(needed) or 'nothing'}"
    for action in parser.actions:
        for flag in action.option_strings:
            yield f"{name} {flag}{' VALUE' * (action.nargs != 0)}"
            if action.nargs != 0 and action.default not in (None, [], argparse.SUPPRESS):
                yield f"{name} {flag} = {action.default!r}"
        if not action.option_strings:
            yield f"{name} {action.metavar}"


def of_subcommands():
    yield from of_parser("tdbg", main_parser())
    for name in SUBCOMMANDS:
        with (
            mock.patch.object(Parser, "parse", autospec=True, side_effect=StopIteration) as parse,
            pytest.raises(StopIteration),
        ):
            importlib.import_module(f"tdbg.cli.{name}").main([])
        yield from of_parser(f"tdbg {name}", parse.call_args.args[0])


def of_settings():
    yield from (f"setting {name} = {getattr(Options.parse(), name)!r}" for name in pyproject.KINDS)
    for path in Path(tdbg.__file__).parent.rglob("*.py"):
        yield from (f"variable {name}" for name in re.findall(r'"(TDBG_\w+)"', path.read_text()))
    pytest_plugin.pytest_addoption(parser := mock.Mock())
    yield from (f"pytest {call.args[0]}" for call in parser.getgroup().addoption.call_args_list)
    yield f"pytest marker {pytest_plugin.MARKER}"


def of_statuses():
    yield f"status of harm is {errors.HARM_STATUS}"
    yield f"status of terminate is {TERMINATED_STATUS}"
    for line in ("diff harmed harmed", "diff harmed failed", "report harmed", "report gone"):
        name, *recordings = line.split()
        yield f"status of {line} is {main([name, *(str(RECORDINGS / r) for r in recordings)])}"


def of_prompt():
    registry = builtin.registry()
    yield from (f"filter {name}" for name in registry.filters)
    yield from (f"finding {rule.kind}" for rule in all_rules())
    yield from (f"finding {kind}" for kind in (*concerns.KINDS, *ranks.KINDS))
    for condition in tdbg.open(RECORDINGS / "harmed").run("conditions").data["conditions"]:
        yield (name := f"condition {condition['name']}")
        yield from (f"{name} {parameter['name']}" for parameter in condition["parameters"])
    for command in registry.commands:
        yield from (f"prompt {name} is {command.name}" for name in command.names)
        for flag, option in command.options.items():
            yield f"prompt {command.name} {flag}{' VALUE' * bool(option.value)}"
            yield from (f"prompt {command.name} {flag} {choice}" for choice in option.choices)
        for at, each in enumerate(command.positionals):
            yield f"prompt {command.name} #{at} {each.value}"


def keys(name, value):
    if isinstance(value, dict):
        for key, each in value.items():
            yield f"{name}.{key}"
            yield from keys(f"{name}.{key}", each)
    elif isinstance(value, list):
        for each in value:
            yield from keys(f"{name}[]", each)


def of_json(capsys):
    """As the command line prints it."""

    def printed(*words):
        capsys.readouterr()
        main([*map(str, words), "--json"])
        text = capsys.readouterr().out
        return [*map(json.loads, text.splitlines() if words[0] == "open" else [text])]

    harmed = RECORDINGS / "harmed"
    for name in ("harmed", "failed", "job"):
        yield from keys("json report", printed("report", RECORDINGS / name)[0])
    yield from keys("json diff", printed("diff", harmed, RECORDINGS / "failed")[0])
    yield from keys("json list", printed("list", RECORDINGS)[0])
    lines = *DEEP_LINES, *OTHER_LINES, "nonsense"
    for reply in printed("open", harmed, *(f"--command={line}" for line in lines)):
        line, data = reply["command"], reply.get("data", {})
        assert reply["ok"] or line == "nonsense", reply
        yield from (f"json open.{key}" for key in reply)
        yield from keys(
            f"json {line.split()[0]}", data if line in DEEP_LINES else dict.fromkeys(data)
        )


def test_the_public_surface_only_grows(capsys):
    present = {*of_python(), *of_subcommands(), *of_settings(), *of_statuses(), *of_prompt()}
    present |= set(of_json(capsys))
    pinned = set(PINNED.read_text().splitlines())
    gone = "\n  ".join(sorted(pinned - present))
    assert not gone, f"These are released, and must go on working. Put them back:\n  {gone}"
    if os.environ.get("TDBG_PIN"):
        pinned = present
        PINNED.write_text("".join(f"{line}\n" for line in sorted(pinned)))
    new = "\n  ".join(sorted(present - pinned))
    assert not new, f"These are new. If they are meant to last, run with TDBG_PIN=1:\n  {new}"
