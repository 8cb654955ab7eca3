"""A static program as a list of ops, in the same form for both of Paddle's IRs."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tdbg.capture.stacks import Stacks
from tdbg.frameworks.paddle.ops import Op
from tdbg.model.location import Stack
from tdbg.model.op import Stage
from tdbg.model.outcome import HarmKind

Key = Hashable  # one value of the program, which is written once
# Under this name, `analysis.signature` finds the slots of a node as the framework has them.
SLOTS = "$slots"

_FRAME = re.compile(r'File "(.*)", line (\d+), in (.*)')
# To open a program is to run it again, which must not repeat what it does to the world.
_EFFECTS = re.compile(
    r"\b(print|py_func|pylayer|save|save_combine|read|send_v2|recv_v2|c_\w+|all_\w+|broadcast)_?$"
)


@dataclass(eq=False)
class Line:
    """`arguments` are as they are logged, with INPUT for each of `inputs`."""

    op: Op
    arguments: tuple[Any, ...]
    inputs: list[Key]
    outputs: list[Key]
    stack: Stack
    stage: Stage
    scope: str = ""
    forward: Line | None = None
    # Of a branch or a loop: its blocks and what it hands them, then what they ran and gave.
    bodies: list[Body] = field(default_factory=list)
    operands: list[Key] = field(default_factory=list)
    inner: list[Line] = field(default_factory=list)
    twins: list[Key] = field(default_factory=list)
    why_closed: str = ""


class Body(NamedTuple):
    arguments: list[Key]
    lines: list[Line]
    results: list[Key]


@dataclass
class Listing:
    lines: list[Line] = field(default_factory=list)
    feeds: dict[str, Key] = field(default_factory=dict)
    # The variables that last from run to run: what they hold before it, and after it if written.
    variables: dict[str, Key] = field(default_factory=dict)
    updated: dict[str, Key] = field(default_factory=dict)
    kinds: dict[str, HarmKind] = field(default_factory=dict)
    gradients: dict[str, Key] = field(default_factory=dict)  # by weight, as they are applied
    losses: list[Key] = field(default_factory=list)
    fetchable: dict[Key, Any] = field(default_factory=dict)  # what to ask an executor for
    # These are fetched too, or the executor would hand their memory on while it is in use.
    overwritten: list[Any] = field(default_factory=list)
    key_of: Callable[[Any], Key | None] = lambda fetched: None
    rate: str | None = None  # the variable that holds the learning rate
    why_closed: str = ""

    @property
    def is_scaled(self) -> bool:
        return any(line.op.name == "check_finite_and_unscale" for line in self.lines)

    def finish(self) -> None:
        link_gradients(self.lines)
        for name in self.updated:
            by_optimizer = self.kinds.get(name) == "state"
            self.kinds[name] = "state" if by_optimizer else "buffer"
        self.kinds.update(dict.fromkeys(self.gradients, "weight"))


def why_not_run_twice(op_names: Sequence[str]) -> str:
    effect = next(filter(_EFFECTS.search, op_names), None)
    return f"its op {effect} would run twice" if effect else ""


def link_gradients(lines: list[Line]) -> None:
    by_name: dict[str, list[Line]] = {}
    for line in lines:
        if line.stage is Stage.FORWARD:
            by_name.setdefault(f"{line.op.name}_grad", []).append(line)
        elif line.stage is Stage.BACKWARD and (candidates := by_name.get(line.op.name)):
            # Gradients come in the reverse order of their ops, and take some of their values.
            line.forward = max(reversed(candidates), key=lambda f: _shared(f, line))


def _shared(forward: Line, gradient: Line) -> int:
    return len({*forward.inputs, *forward.outputs}.intersection(gradient.inputs))


def stack_of(stacks: Stacks, callstack: Sequence[str]) -> Stack:
    """From the lines of a traceback, which Paddle keeps with each op."""
    places = [found.groups() for line in callstack if (found := _FRAME.search(line))]
    return tuple(
        stacks.at_line(path, int(line), function)
        for path, line, function in reversed(places)
        if not stacks.is_ours(path)
    )
