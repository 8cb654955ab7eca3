"""Sees each `Session.run`, which is a step. It adds no op, as seeds go by the count of ops."""

from __future__ import annotations

import collections
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tdbg.capture.clock import Lap
from tdbg.capture.hooks import Hooks
from tdbg.capture.recorder import Listener
from tdbg.capture.scribe import Scribe
from tdbg.frameworks import regions
from tdbg.frameworks.tensorflow import internals, meanings, running
from tdbg.frameworks.tensorflow.calls import Call
from tdbg.frameworks.tensorflow.events import Place
from tdbg.frameworks.tensorflow.graphs import Graphs
from tdbg.frameworks.tensorflow.notes import notes_of
from tdbg.frameworks.tensorflow.places import Places
from tdbg.frameworks.tensorflow.programs import Program
from tdbg.frameworks.tensorflow.sights import NAMES, look, on_host
from tdbg.frameworks.tensorflow.steps import Step
from tdbg.frameworks.tensorflow.variables import Variable
from tdbg.model.location import Stack
from tdbg.model.op import Stage, Trait

_MOST_PROGRAMS = 64

_Run = Callable[[list[Any], list[Any], dict[Any, Any]], list[Any]]  # targets, fetches and feeds


class Sessions:
    def __init__(
        self, hooks: Hooks, scribe: Scribe, listener: Listener, places: Places, graphs: Graphs
    ) -> None:
        self._hooks, self._scribe, self._recorder = hooks, scribe, scribe.recorder
        self._listener, self._places, self._graphs = listener, places, graphs
        self._variables: weakref.WeakKeyDictionary[Any, dict[str, Variable]]
        self._variables = weakref.WeakKeyDictionary()
        self._has_run = False
        hooks.wrap(internals.BaseSession, "_do_run", self._run)

    def _run(
        self,
        run: Callable[..., Any],
        session: Any,
        handle: Any,
        targets: list[Any],
        fetches: list[Any],
        feeds: Any,
        *rest: Any,
    ) -> Any:
        def aside(ops: list[Any], tensors: list[Any], given: dict[Any, Any]) -> Any:
            return run(session, None, ops, tensors, given, None, None)

        call = None
        if handle is None and not internals.thread.is_unobserved:
            call = self._hooks.safely(self._begin, session, targets, fetches, feeds, aside)
        if call is None:
            return run(session, handle, targets, fetches, feeds, *rest)
        # A session's random ops and iterators keep their state whatever is fetched.
        tapped = [step for step in call.program.steps if _is_tapped(call.program, step)]
        extra = [tensor for step in tapped for tensor in step.op.outputs]
        lap = Lap()
        try:
            results = run(session, handle, targets, [*fetches, *extra], feeds, *rest)
        except Exception as error:
            self._graphs.failed = error, call
            raise
        call.lap = lap.end()
        own, taken = results[: len(fetches)], results[len(fetches) :]
        self._hooks.safely(self._end, call, own, tapped, taken, aside)
        return own

    def _begin(
        self, session: Any, targets: list[Any], fetches: list[Any], feeds: Any, run: _Run
    ) -> Call | None:
        fed = [(key.deref(), value) for key, value in feeds.items()]
        program = _program(session.graph, [tensor for tensor, _ in fed], fetches, targets)
        program.meet(self._places.ticket)
        stack = self._recorder.stacks.here()
        is_preparing = not fetches or any(frame.function == "_create_session" for frame in stack)
        if is_preparing and not (self._has_run or program.trains):
            return None  # It initialises or restores, ahead of step 0.
        self._begin_step(stack)
        known = self._variables.setdefault(session, {})
        if not all(op.outputs[0].name in known for op in program.variables):
            _meet(session.graph, program, known, self._places)
        variables = [known[op.outputs[0].name] for op in program.variables]
        given = {tensor.name: _tensor(value) for tensor, value in fed}
        place = Place(self._places.of_eager(stack, is_backward=False))
        self._log_request(given, [each.name for each in (*fetches, *targets)], place.stack)

        def variable_of(handle: Any) -> Variable | None:
            return known.get(handle.name) if internals.is_variable(handle) else None

        def assign(variable: Variable, tensor: Any) -> None:
            op = variable.initializer
            run([op], [], {op.inputs[1].ref(): on_host(tensor)})

        old = dict.fromkeys(variables) | _read([v for v in variables if v.reader is not None], run)
        call = Call(program, [*given.values(), *variables], old, stack, place, variable_of, assign)
        call.fetches = program.outputs
        return call

    def _begin_step(self, stack: Stack) -> None:
        recorder = self._recorder
        self._listener.on_training()
        if self._has_run:
            recorder.end_step(stack)
            recorder.steps.confirm()
        elif not recorder.steps.is_explicit:
            recorder.steps.is_explicit, recorder.steps.anchor = True, None
            recorder.timeline.loop_stack = ()
        self._has_run = True

    def _log_request(self, feeds: dict[str, Any], fetches: list[str], stack: Stack) -> None:
        """A prompt pauses after this, so it shows what the run is about to be given."""
        scribe, values = self._scribe, {}
        for name, tensor in feeds.items():
            scope = name.rpartition(":")[0].replace("/", ".")
            site = scribe.site(
                "Placeholder", stack, meaning=meanings.IMPORT, traits=Trait.IMPURE, scope=scope
            )
            values[name] = scribe.output(look(tensor), stack, is_kept=True)
            scribe.bind(tensor, values[name])
            scribe.add(site, Stage.LOADING.value, (None,), ())
        regions.log_request(scribe, stack, values, fetches)
        scribe.announce(scribe.site("Session.run", stack), Stage.FORWARD.value)

    def _end(
        self, call: Call, results: list[Any], tapped: list[Step], taken: list[Any], run: _Run
    ) -> None:
        call.results, values = [*map(_tensor, results)], map(_tensor, taken)
        for step in tapped:
            call.taken[step.key] = collections.deque([[next(values) for _ in step.outputs]])
        readable = [variable for variable in call.old if variable.reader is not None]
        call.new = call.old | (_read(readable, run) if call.program.writes else {})
        self._graphs.log(call, is_model=bool(results) and not call.program.trains)


def _program(graph: Any, fed: list[Any], fetches: list[Any], targets: list[Any]) -> Program:
    programs = notes_of(graph).programs
    key = tuple(tuple(each.name for each in group) for group in (fed, fetches, targets))
    if key not in programs:
        if len(programs) > _MOST_PROGRAMS:
            programs.clear()
        programs[key] = Program(graph, fed, fetches, targets)
    program: Program = programs[key]
    return program


def _meet(graph: Any, program: Program, known: dict[str, Variable], places: Places) -> None:
    keys = tf.compat.v1.GraphKeys
    listed = (
        *graph.get_collection(keys.GLOBAL_VARIABLES),
        *graph.get_collection(keys.LOCAL_VARIABLES),
    )
    described = {internals.handle_of(variable).name: variable for variable in listed}
    for op in program.variables:
        if (handle := op.outputs[0]).name in known:
            continue
        reads = [each.outputs[0] for each in handle.consumers() if each.type == "ReadVariableOp"]
        free = (x for x in reads or [handle] if not x.op.control_inputs and _is_fetchable(x))
        variable = Variable(op.get_attr("dtype").as_datatype_enum, op.name.replace("/", "."))
        variable.reader = next(free, None)
        variable.is_metric = op.name.endswith(("/total", "/count"))
        if handle.name in described:
            variable.describe(described[handle.name])
            variable.initializer = described[handle.name].initializer
        variable.made_at(places.of_op(op, is_backward=False))
        known[handle.name] = variable


def _read(variables: Sequence[Variable], run: _Run) -> dict[Variable, Any]:
    """None for one that has not been initialised."""
    try:
        arrays = run([], [variable.reader for variable in variables], {}) if variables else []
    except tf.errors.FailedPreconditionError:
        if len(variables) == 1:
            return {variables[0]: None}
        return {variable: _read([variable], run)[variable] for variable in variables}
    return dict(zip(variables, map(_tensor, arrays), strict=True))


def _is_tapped(program: Program, step: Step) -> bool:
    outputs = step.op.outputs
    return step.gives_data and program.runs(step) and all(map(_is_fetchable, outputs))


def _is_fetchable(tensor: Any) -> bool:
    """One in a branch may have no value."""
    op, dtype = tensor.op, tensor.dtype.base_dtype
    is_plain = dtype.as_datatype_enum in NAMES or dtype == tf.string
    return is_plain and op._get_control_flow_context() is None and op.graph.is_fetchable(op)


def _tensor(value: Any) -> Any:
    array = np.asarray(value)
    if array.dtype.names:  # a handle, or quantized numbers
        array = np.asarray(b"", object)
    return running.tensor_of(array)
