"""Runs a graph op by op, with no effect on the program, and lists what happened."""

from __future__ import annotations

import collections
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tdbg.frameworks.regions import Closed
from tdbg.frameworks.tensorflow import internals, ops, running
from tdbg.frameworks.tensorflow.events import Mark, Place, Ran
from tdbg.frameworks.tensorflow.notes import name_scope_of
from tdbg.frameworks.tensorflow.places import Places
from tdbg.frameworks.tensorflow.programs import Program
from tdbg.frameworks.tensorflow.sights import INEXACT, look, on_host, size_of
from tdbg.frameworks.tensorflow.steps import Manner, Step
from tdbg.frameworks.tensorflow.variables import Variable
from tdbg.model.op import Stage

Taken = dict[str, collections.deque[list[Any]]]  # the outputs of impure ops, by their steps' keys

MOST_TURNS = 1024  # of a loop whose outputs are taken, so that its batches cannot fill the memory

_DEAD = object()  # on the side of a `Switch` that was not taken
_OWN_SEED = 0x7DB6  # The program's own generators are those of other seeds.


class TooLarge(Exception):
    """Its tensors, all of which are held until they are logged, take more than was allowed."""


class CheckFailed(Exception):
    """Its argument is the tensor that an assertion refused."""


class Missing(NamedTuple):
    """Stands for a value that cannot be had. That matters only if a result needs it."""

    reason: str


class Interpreter:
    def __init__(
        self,
        places: Places,
        held: dict[Variable, Any],
        taken: Taken,
        variable_of: Callable[[Any], Variable | None],
        most_ops: int,
    ) -> None:
        """`held` has the variables' values, and gets their new ones."""
        self.tape: list[Ran | Mark] = []
        self.passed_over: set[Variable] = set()  # those given to ops that it did not run
        self.room = math.inf  # in bytes
        self.latest: Ran | None = None  # the op that it began last
        self.held, self.has_redrawn, self.minds_checks = held, False, False
        self._places, self._variable_of, self._most_ops = places, variable_of, most_ops
        self._taken = {key: collections.deque(items) for key, items in taken.items()}
        self._frames: list[tuple[Any, dict[str, Any]]] = []

    def run(self, program: Program, arguments: Sequence[Any], outer: Place) -> list[Any]:
        if program.why_closed:
            raise Closed(program.why_closed)
        values = dict(zip(program.inputs, arguments, strict=True))
        self._frames.append((program.graph, values))
        for item in program.items:
            if isinstance(item, Mark):
                stack = self._places.of_calls(item.traced_at)[0] + outer.stack
                self.tape.append(item.resolved(self._find)._replace(stack=stack))
                continue
            inputs = [values[name] for name in item.inputs]
            outputs = self._step(item, inputs, self._place(item, program, outer), outer)
            for name, output in zip(item.outputs, outputs, strict=False):
                values.setdefault(name, output)  # A session can feed any tensor.
        self._frames.pop()
        if len(self.tape) > self._most_ops:
            raise Closed(f"it runs more than {self._most_ops:,} ops, which --max-memory allows")
        return [values[name] for name in program.outputs]

    def _step(self, step: Step, inputs: list[Any], place: Place, outer: Place) -> list[Any]:
        manner = step.manner
        if manner is Manner.CONSTANT:
            return [self._constant(step, place)]
        if manner is Manner.ROUTER:
            return _routed(step, inputs)
        if any(x is _DEAD for x in inputs):
            return [_DEAD] * len(step.outputs)
        if step.programs:
            # The ops of a branch or a loop were traced within the same function as it.
            stack = (place.related or place.stack) if manner is Manner.CALL else outer.stack
            return self._call(step, inputs, place._replace(stack=stack))
        inputs = self._dereferenced(step, inputs, place)
        if manner is Manner.IDENTITY:
            is_check = self.minds_checks and step.type.startswith("CheckNumerics")
            if is_check and look(_needed(inputs[0])).is_nonfinite:
                raise CheckFailed(inputs[0])
            return inputs
        if manner is Manner.IMPURE:
            return self._impure(step, inputs, place)
        self.latest = Ran(step.signature, inputs, (), place)
        if manner is Manner.ON_VARIABLES:
            return self._on_variables(step, inputs, place)
        if missing := next((x for x in inputs if isinstance(x, Missing)), None):
            return [missing] * len(step.outputs)
        run = running.execute if self.minds_checks else running.compute
        outputs = run(step.type, inputs, step.attrs, len(step.outputs))
        self.tape.append(Ran(step.signature, inputs, outputs, place))
        self.room -= sum(map(size_of, outputs))
        if self.room < 0:
            raise TooLarge
        return outputs

    def _constant(self, step: Step, place: Place) -> Any:
        if (tensor := step.constant) is None:
            return Missing("it has a constant that holds no numbers")
        if tensor._shape_tuple() and tensor._datatype_enum() in INEXACT:
            self.tape.append(Ran(step.signature, (), [tensor], place))
        return tensor

    def _dereferenced(self, step: Step, inputs: list[Any], place: Place) -> list[Any]:
        """Any op can read a variable of the kind that came before handles."""
        if not any(isinstance(x, Variable) for x in inputs):
            return inputs
        parameters = ops.definition_of(step.op.type).input_arg
        for at, tensor in enumerate(step.op.inputs):
            is_value = at >= len(parameters) or not parameters[at].is_ref
            if tensor.dtype._is_ref_dtype and is_value and isinstance(inputs[at], Variable):
                inputs[at] = self.read(inputs[at], place)
        return inputs

    def read(self, variable: Variable, place: Place) -> Any:
        if (value := self.held.get(variable)) is None:
            return Missing("it reads a variable that has no value")
        self.tape.append(Ran(ops.READING, [variable], [value], place))
        return value

    def _on_variables(self, step: Step, inputs: list[Any], place: Place) -> list[Any]:
        variables, op = [x for x in inputs if isinstance(x, Variable)], step.type
        if not variables:
            raise Closed(f"its {step.op.type} works on a variable that tdbg cannot read")
        if op == "ReadVariableOp":
            return [self.read(variables[0], place)]
        given = [self.held.get(x) if isinstance(x, Variable) else _needed(x) for x in inputs]
        count = 0 if step.is_on_references else len(step.outputs)
        made = running.on_copies(op, given, step.attrs, count)
        self.held.update(zip(variables, made[count:], strict=False))
        self.tape.append(Ran(step.signature, inputs, made[:count], place, made[count:]))
        return variables[:1] if step.is_on_references else made[:count]

    def _impure(self, step: Step, inputs: list[Any], place: Place) -> list[Any]:
        op, count = step.type, len(step.outputs)
        if op == "Assert" and self.minds_checks and not _is_true(inputs[0]):
            raise CheckFailed(inputs[0])
        self.passed_over.update(x for x in inputs if isinstance(x, Variable))
        is_whole = not any(isinstance(x, Missing | Variable) for x in inputs)
        if self._taken.get(step.key):
            outputs = self._taken[step.key].popleft()
        elif count and is_whole and step.is_random:
            self.has_redrawn = True
            outputs = running.execute(op, inputs, step.attrs | {"seed2": _OWN_SEED}, count)
        else:
            return [Missing(f"its {op} cannot be run again")] * count
        self.tape.append(Ran(step.signature, inputs, outputs, place))
        return outputs

    def _call(self, step: Step, inputs: list[Any], place: Place) -> list[Any]:
        programs = step.programs
        if step.manner is Manner.CALL:
            return self.run(programs[0], inputs, place)
        if step.manner is Manner.FOLD:
            return self._fold(step, inputs, place)
        if step.manner is Manner.LOOP:
            while _is_true(self.run(programs[0], inputs, place)[0]):
                inputs = self.run(programs[1], inputs, place)
            return inputs
        if step.type.endswith("If"):
            return self.run(programs[not _is_true(inputs[0])], inputs[1:], place)
        index = int(on_host(_needed(inputs[0])))
        return self.run(programs[index if 0 <= index < len(programs) else -1], inputs[1:], place)

    def _fold(self, step: Step, inputs: list[Any], place: Place) -> list[Any]:
        elements, size = self._taken.pop(step.key, None), step.element.start
        if elements is None or len(elements) >= MOST_TURNS:
            raise Closed("the elements of its loop over a tf.data.Dataset were not all kept")
        state, others = inputs[1 : 1 + size], inputs[1 + size :]
        for element in elements:
            state = self.run(step.programs[0], [*state, *element, *others], place)[:size]
        return state if step.type == "ReduceDataset" else [Missing("it returns a data set")]

    def _place(self, step: Step, program: Program, outer: Place) -> Place:
        """The stack of `outer` is that of the call of the function that the step was traced in."""
        places, (position, role, is_taped) = self._places, step.note
        stage = outer.stage if role.stage is Stage.FORWARD else role.stage
        is_taped = is_taped or outer.is_taped or position < program.untaped_until
        scope = role.scope or outer.scope or ("" if program.own_name else name_scope_of(step.op))
        stack = places.joined(places.of_op(step.op, is_backward=False), outer.stack)
        stack = places.joined(role.built_at, stack) if role.built_at else stack
        alias = "" if program.own_name else step.op.name
        if stage is not Stage.BACKWARD:
            return Place(stack, scope, stage, is_taped, key=step.op, alias=alias)
        forward = role.forward if isinstance(role.forward, tf.Operation) else None
        if forward is not None:
            stack = places.joined(places.of_op(forward, is_backward=False), outer.stack)
        own = places.of_op(step.op, is_backward=True)
        return Place(own, scope, stage, is_taped, stack, step.op, forward, alias)

    def _find(self, tensor: Any) -> Any:
        if tensor is None or type(tensor) is internals.EagerTensor:
            return self._variable_of(tensor) or tensor
        for graph, values in reversed(self._frames):
            if getattr(tensor, "graph", None) is graph:
                found = values.get(tensor.name)
                return None if found is _DEAD or isinstance(found, Missing) else found
        return None


def _routed(step: Step, inputs: list[Any]) -> list[Any]:
    alive = [at for at, x in enumerate(inputs) if x is not _DEAD]
    if step.type.endswith("Merge"):
        return [inputs[alive[0]], tf.constant(alive[0])] if alive else [_DEAD, _DEAD]
    if len(alive) < len(inputs):
        return [_DEAD, _DEAD]
    return [_DEAD, inputs[0]] if _is_true(inputs[1]) else [inputs[0], _DEAD]


def _needed(value: Any) -> Any:
    if isinstance(value, Missing):
        raise Closed(value.reason)
    return value


def _is_true(tensor: Any) -> bool:
    array = on_host(_needed(tensor))
    return bool(array.size if array.ndim else array)
