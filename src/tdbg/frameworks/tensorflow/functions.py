"""Sees each call of a `tf.function`, which runs as it would have."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tdbg.capture.clock import Lap
from tdbg.capture.hooks import Hooks
from tdbg.capture.recorder import Recorder
from tdbg.frameworks.tensorflow import internals, programs, running, taps
from tdbg.frameworks.tensorflow.calls import Call
from tdbg.frameworks.tensorflow.events import Place
from tdbg.frameworks.tensorflow.graphs import Graphs
from tdbg.frameworks.tensorflow.places import Places
from tdbg.frameworks.tensorflow.sights import is_on_cpu
from tdbg.frameworks.tensorflow.variables import Variable, Variables
from tdbg.model.op import Stage


class Functions:
    def __init__(
        self, hooks: Hooks, recorder: Recorder, places: Places, variables: Variables, graphs: Graphs
    ) -> None:
        self._hooks, self._recorder, self._places = hooks, recorder, places
        self._variables, self._graphs = variables, graphs
        hooks.wrap(internals.atomic_function.AtomicFunction, "call_flat", self._call)

    def _call(self, run: Callable[..., Any], function: Any, *arguments: Any) -> Any:
        thread = internals.thread
        if thread.is_unobserved or not internals.context.executing_eagerly():
            return run(function, *arguments)
        call = self._hooks.safely(self._begin, function, arguments)
        thread.is_unobserved, lap = True, Lap()
        try:
            results = run(function, *arguments)
        except Exception as error:
            if call is not None:
                call.taken = _taken(function)
                self._graphs.failed = error, call
            raise
        finally:
            thread.is_unobserved = False
        if call is not None:
            call.lap = lap.end()
            self._hooks.safely(self._end, call, function, arguments, results or ())
        return results

    def _begin(self, function: Any, arguments: Sequence[Any]) -> Call | None:
        variables, role = self._variables, internals.thread.role
        if not all(type(x) is internals.EagerTensor for x in arguments):
            return None  # TensorFlow is about to refuse them.
        program = self._program(function)
        if program.name == "initialize_variables":  # What they held before means nothing.
            return None
        operands = [variables.of_handle(x) or x for x in arguments]
        old = self._fetch(arguments, operands)
        stack = self._recorder.stacks.here()
        own = self._places.of_eager(stack, is_backward=False)
        place = Place(own, role.scope, role.stage, function.name.startswith(b"__forward"))
        by_name = dict(zip(program.inputs, operands, strict=False))

        def variable_of(handle: Any) -> Variable | None:
            """A variable that is an argument was traced as a placeholder."""
            if handle is None or type(handle) is internals.EagerTensor:
                return variables.of_handle(handle)
            found = by_name.get(handle.name) if handle.graph is program.graph else None
            return found if isinstance(found, Variable) else None

        def assign(variable: Variable, tensor: Any) -> None:
            handle = next(x for x, its in zip(arguments, operands, strict=True) if its is variable)
            running.assign(handle, tensor)

        return Call(program, operands, old, stack, place, variable_of, assign)

    def _end(
        self, call: Call, function: Any, arguments: Sequence[Any], results: Sequence[Any]
    ) -> None:
        call.results, call.taken = results, _taken(function)
        call.new = self._fetch(arguments, call.arguments)
        if not all(
            is_on_cpu(x) for x in (*results, *call.new.values()) if type(x) is internals.EagerTensor
        ):
            call.lap = None  # It has only launched its ops.
        weights = [variable for variable in call.old if variable.kind == "weight"]
        is_outermost = not call.place.scope and call.place.stage is Stage.FORWARD
        is_model = is_outermost and bool(weights and results) and not call.passes()
        self._graphs.log(call, is_model=is_model and not call.may_update(weights))

    def _fetch(self, arguments: Sequence[Any], operands: Sequence[Any]) -> dict[Variable, Any]:
        handles = {
            v: x for x, v in zip(arguments, operands, strict=True) if isinstance(v, Variable)
        }
        return dict(zip(handles, self._variables.fetch([*handles.values()]), strict=True))

    def _program(self, function: Any) -> programs.Program:
        program = programs.of_function(function)
        was_met = program.lessons.recording is not None
        if program.meet(self._places.ticket):
            for variable in getattr(program.graph, "variables", ()):
                self._variables.meet(variable)
            if not was_met and taps.needs_taps(program) and taps.can_tap(program):
                function._bound_context = taps.Twin(function._bound_context, program)
        return program


def _taken(function: Any) -> Any:
    twin = function._bound_context
    return twin.take() if isinstance(twin, taps.Twin) else {}
