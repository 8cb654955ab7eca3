"""What a graph does when it is run: its ops in an order that works, and its moments of training."""

from __future__ import annotations

import collections
import functools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from tdbg.frameworks.tensorflow import internals
from tdbg.frameworks.tensorflow.events import Mark, Moment
from tdbg.frameworks.tensorflow.guesses import complete_notes
from tdbg.frameworks.tensorflow.notes import Note, notes_of
from tdbg.frameworks.tensorflow.ops import writes_variables
from tdbg.frameworks.tensorflow.steps import Manner, Step
from tdbg.model.op import Site

_NAME = re.compile(r"__(?:inference|forward|backward)_(?:_+backward_)?|(?:_\d+)+$")
_VARIABLES = ("VariableV2", "Variable", "VarHandleOp")


@dataclass(frozen=True)
class Event:
    """A mark at any depth of a program."""

    mark: Mark
    is_in_loop: bool


@dataclass
class Lessons:
    """What one recording has found out about a program. The next starts afresh."""

    recording: object
    is_new: bool = True
    failure: str = ""  # why the latest try at opening it came to nothing
    is_too_large: bool = False  # to be opened unasked
    redraws: bool = False  # whether its random numbers cannot be had from the real run
    loss_at: list[int] = field(default_factory=list)  # among its results
    loss_sites: dict[int, Site] = field(default_factory=dict)
    gradient_at: dict[Any, int] = field(default_factory=dict)
    harmless: collections.Counter[Any] = field(default_factory=collections.Counter)


class Program:
    def __init__(
        self,
        graph: Any,
        inputs: Sequence[Any],
        outputs: Sequence[Any],
        targets: Sequence[Any],
        function: Any = None,
    ) -> None:
        """`targets` are the ops that run for their effects. A session's has no `function`."""
        self.graph, self.own_name = graph, function.name.decode() if function else ""
        self.name = _NAME.sub("", self.own_name) or "Session.run"
        self.is_compiled = bool(function) and _is_compiled(function.cached_definition)
        self.definition = function and function.cached_definition
        self.inputs, self.outputs = [x.name for x in inputs], [x.name for x in outputs]
        self.why_closed = ""
        self.lessons = Lessons(None)
        self._notes = complete_notes(graph)
        given = set(self.inputs)
        self._live = _needed([*(x.op for x in outputs if x.name not in given), *targets], given)
        marks = [(at, mark) for at, mark in self._notes.marks if function or self._has(mark)]
        seen = (x for _, mark in marks for x in mark.tensors if _is_of(x, graph))
        wanted = self._live | _needed([x.op for x in seen if x.name not in given], given)
        in_order = [op for op in graph.get_operations() if op.name in wanted]
        self.variables = [op for op in in_order if not function and op.type in _VARIABLES]
        self.inputs += [op.outputs[0].name for op in self.variables]
        self.items = [*self._arranged(in_order, marks)]
        self.steps = [item for item in self.items if isinstance(item, Step)]
        # `tf.gradients` needs no tape, and differentiates what came before it.
        is_taped = any(step.note.is_taped for step in self.steps)
        passes = (at for at, mark in marks if mark.moment is Moment.BACKWARD_BEGINS)
        self.untaped_until = 0 if is_taped else max(passes, default=0)
        for step in self.steps:
            step.programs = [*map(of_function, step.functions)]
            if step.type == "NextIteration":
                self.why_closed = "it has a loop in the style of TensorFlow 1"

    def meet(self, recording: object) -> bool:
        """Says whether this is the first call of it that the recording sees."""
        if is_first := self.lessons.recording is not recording:
            self.lessons = Lessons(recording)
        return is_first

    def runs(self, step: Step) -> bool:
        """Whether the real run has it too. Others only give a loss that nothing fetched."""
        return step.op.name in self._live

    @functools.cached_property
    def outline(self) -> list[Event]:
        found = []
        for item in self.items:
            if isinstance(item, Mark):
                found.append(Event(item, False))
                continue
            for event in (event for program in item.programs for event in program.outline):
                found.append(Event(event.mark, event.is_in_loop or item.is_loop))
        return found

    @functools.cached_property
    def writes(self) -> bool:
        return any(
            writes_variables(step.type)
            or (step.manner is Manner.IMPURE and any(map(internals.is_variable, step.op.inputs)))
            or any(program.writes for program in step.programs)
            for step in self.steps
        )

    def marks(self, moment: Moment) -> list[Mark]:
        return [event.mark for event in self.outline if event.mark.moment is moment]

    @functools.cached_property
    def trains(self) -> bool:
        passes = self.marks(Moment.BACKWARD_BEGINS)
        sources = (source for mark in passes for source in mark.variables)
        return any(map(internals.is_variable, sources)) or bool(self.marks(Moment.UPDATE_BEGINS))

    @functools.cached_property
    def hides_steps(self) -> bool:
        """Whether it trains in a loop, with no optimizer that counts the turns."""
        looped = [event.mark for event in self.outline if event.is_in_loop]
        has_pass = any(map(internals.is_variable, (x for m in looped for x in m.variables)))
        return has_pass and not self.marks(Moment.UPDATE_BEGINS)

    def _has(self, mark: Mark) -> bool:
        witnesses = [mark.result] if mark.result is not None else mark.gradients
        return any(getattr(x, "op", x).name in self._live for x in witnesses if x is not None)

    def _arranged(self, ops: list[Any], marks: list[tuple[int, Mark]]) -> Iterator[Step | Mark]:
        """As they were traced, but a gradient may have given a loop inputs that came later."""
        given, waiting = set(self.inputs), collections.deque(sorted(marks, key=lambda m: m[0]))
        done = {op.name for op in ops if op.outputs and all(x.name in given for x in op.outputs)}
        for op in ops:
            while waiting and waiting[0][0] <= self._note(op).position:
                yield waiting.popleft()[1]
            path = [] if op.name in done else [(op, _before(op, given))]
            done.add(op.name)
            while path:
                earlier = next((each for each in path[-1][1] if each.name not in done), None)
                if earlier is None:
                    ready = path.pop()[0]
                    yield Step(ready, self._note(ready), self.own_name)
                else:
                    done.add(earlier.name)
                    path.append((earlier, _before(earlier, given)))
        yield from (mark for _, mark in waiting)

    def _note(self, op: Any) -> Note:
        """An op may have been added to the graph between two recordings."""
        return self._notes.ops.get(op.name) or Note(-1, internals.Role(), False)


def of_function(function: Any) -> Program:
    graph = function.graph
    programs = notes_of(graph).programs
    if function.name not in programs:
        # A tape adds to a graph's outputs, after a function was made of it.
        outputs = graph.outputs[: len(function.cached_definition.signature.output_arg)]
        targets = [getattr(each, "op", each) for each in graph.control_outputs]
        programs[function.name] = Program(graph, graph.inputs, outputs, targets, function)
    program: Program = programs[function.name]
    return program


def _is_compiled(definition: Any) -> bool:
    attrs = definition.attr
    return "api_implements" in attrs or ("_XlaMustCompile" in attrs and attrs["_XlaMustCompile"].b)


def _is_of(tensor: Any, graph: Any) -> bool:
    return type(tensor) is not internals.EagerTensor and getattr(tensor, "graph", None) is graph


def _before(op: Any, given: set[str]) -> Iterator[Any]:
    yield from (tensor.op for tensor in op.inputs if tensor.name not in given)
    yield from op.control_inputs


def _needed(ops: Iterable[Any], given: set[str]) -> set[str]:
    found: set[str] = set()
    waiting = list(ops)
    while waiting:
        if (op := waiting.pop()).name not in found:
            found.add(op.name)
            waiting += _before(op, given)
    return found
