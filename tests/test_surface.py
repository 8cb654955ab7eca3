"""What users rely on is pinned in surface.txt: Python names, flags, commands and JSON keys.

After an addition, run this with TDBG_PIN=1, which adds its lines. No line is ever taken out.
"""

import dataclasses
import importlib
import inspect
import os
from pathlib import Path
from unittest import mock

import pytest

import tdbg
from tdbg.cli.arguments import Parser
from tdbg.cli.main import SUBCOMMANDS
from tdbg.commands import builtin

PINNED = Path(__file__).with_name("surface.txt")
RECORDINGS = Path(__file__).with_name("recordings") / "format1"
MADE_BY_USERS = ("DebugOptions", "TensorWatch")
PROTOCOLS = ("__array__", "_repr_html_")


def of_function(name, function):
    """The first line has what a caller must give, so that a new demand changes it."""
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    variadic = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}
    required = [p.name for p in parameters if p.default is p.empty and p.kind not in variadic]
    yield f"{name}({', '.join(required)})"
    for at, each in enumerate(parameters):
        if each.kind in variadic:
            yield f"{name}({variadic[each.kind]}{each.name})"
        elif each.default is not each.empty:
            place = "*" if each.kind is each.KEYWORD_ONLY else f"#{at}"
            yield f"{name}({place} {each.name}={each.default!r})"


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


def of_subcommands():
    for name in SUBCOMMANDS:
        with (
            mock.patch.object(Parser, "parse", autospec=True, side_effect=StopIteration) as parse,
            pytest.raises(StopIteration),
        ):
            importlib.import_module(f"tdbg.cli.{name}").main([])
        yield f"tdbg {name}"
        for action in parse.call_args.args[0]._actions:
            for flag in action.option_strings:
                yield f"tdbg {name} {flag}{' VALUE' * (action.nargs != 0)}"
            if not action.option_strings:
                yield f"tdbg {name} {action.metavar}"


def of_prompt():
    registry = builtin.registry()
    yield from (f"filter {name}" for name in registry.filters)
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


def of_json():
    for name in ("harmed", "failed", "job"):
        yield from keys("json report", tdbg.open(RECORDINGS / name).run("report").data)
    recording = tdbg.open(RECORDINGS / "harmed")
    lines = """lt, pt sqrt_1:0, ni sqrt_1, li sqrt_1, lo sqrt_1, ir, tree, ps, ls, lp, why, steps,
        ri, rank, ranks, trend loss, compare sqrt_1:0, lsn, conditions"""
    for line in map(str.strip, lines.split(",")):
        yield from keys(f"json {line.split()[0]}", recording.run(line).data)
    yield from keys("json diff", tdbg.diff(RECORDINGS / "harmed", RECORDINGS / "failed").data)


def test_the_public_surface_only_grows():
    present = {*of_python(), *of_subcommands(), *of_prompt(), *of_json()}
    pinned = set(PINNED.read_text().splitlines())
    gone = "\n  ".join(sorted(pinned - present))
    assert not gone, f"These are released, and must go on working. Put them back:\n  {gone}"
    if os.environ.get("TDBG_PIN"):
        pinned = present
        PINNED.write_text("".join(f"{line}\n" for line in sorted(pinned)))
    new = "\n  ".join(sorted(present - pinned))
    assert not new, f"These are new. If they are meant to last, run with TDBG_PIN=1:\n  {new}"
