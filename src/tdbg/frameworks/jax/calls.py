"""Logs each call of compiled code: as one node, or as its ops."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jax

from tdbg.capture.arrays import Sight
from tdbg.capture.clock import Lap
from tdbg.capture.log import Value
from tdbg.capture.scribe import Scribe
from tdbg.frameworks import regions
from tdbg.frameworks.jax import internals, tape
from tdbg.frameworks.jax.interpreter import Interpreter
from tdbg.frameworks.jax.places import Place, Places
from tdbg.frameworks.jax.programs import Program
from tdbg.frameworks.jax.roles import Roles, losses_in
from tdbg.frameworks.jax.sights import Number, is_on_cpu, look
from tdbg.frameworks.jax.tape import Entry, Live, Slot, Tape
from tdbg.frameworks.jax.transcripts import Transcriber
from tdbg.model import families
from tdbg.model.location import Stack
from tdbg.model.op import INPUT, Site, Stage, Trait

_MOST_PATTERNS = 100  # of NaN and Inf among the results of one function


@dataclass
class Call:
    jaxpr: Any
    program: Program
    arguments: Sequence[Any]
    stack: Stack
    place: Place
    roles: Roles = field(default_factory=Roles)
    inputs: list[Value | None] = field(default_factory=list)  # None for a Python number
    operands: list[Any] = field(default_factory=list)  # the arguments, safe from later writes
    results: Sequence[Any] = ()
    outputs: list[Value] = field(default_factory=list)
    weight_names: dict[int, str] = field(default_factory=dict)  # by input
    serial: int = -1
    first_node: int = 0
    lap: Lap | None = None
    opened: Tape | None = None
    values: dict[Slot, Value] = field(default_factory=dict)  # of that tape

    @property
    def is_on_cpu(self) -> bool:
        return all(is_on_cpu(x) for x in self.results[:1] if hasattr(x, "platform"))


class Calls:
    def __init__(self, scribe: Scribe) -> None:
        self._scribe, self._recorder = scribe, scribe.recorder
        self.places = Places(scribe.recorder.stacks)
        self._transcriber = Transcriber(scribe)
        self._programs: weakref.WeakKeyDictionary[Any, Program] = weakref.WeakKeyDictionary()
        self._refusals = regions.Refusals()

    def locate(self, jaxpr: Any, arguments: Sequence[Any]) -> Call:
        if (program := self._programs.get(jaxpr)) is None:
            program = self._programs[jaxpr] = Program(jaxpr, self.places, self._recorder.stacks)
        stack = self._recorder.stacks.here()
        return Call(jaxpr, program, arguments, stack, self.places.of_call(stack))

    def read(self, tensor: Any, stack: Stack) -> Value:
        if isinstance(tensor, jax.Array):
            return self._scribe.read(tensor, look, stack)
        return self._scribe.leaf(look(tensor), stack)

    def read_inputs(self, call: Call, *, is_donating: bool) -> None:
        stack = call.place.stack
        call.inputs = [
            None if isinstance(x, Number) else self.read(x, stack) for x in call.arguments
        ]
        call.operands = [_lasting(x, is_donating) for x in call.arguments]
        call.serial, call.first_node = self._recorder.log.serial, len(self._recorder.log.sites)

    def log(self, call: Call, sights: list[Sight], *, is_wanted: bool, is_needed: bool) -> None:
        """`is_needed` says that a NaN or Inf in its results may be about to do harm."""
        program, kinds = call.program, tuple(regions.nonfinite_kinds(x.row) for x in sights)
        is_new = any(kinds) and kinds not in program.opened_for
        opened = None
        if program.is_one_op:
            opened = self._as_one_op(call, sights)
        elif program.is_small or is_wanted or is_needed or is_new:
            if len(program.opened_for) < _MOST_PATTERNS:
                program.opened_for.add(kinds)
            opened = self._interpret(call, is_told=is_needed or is_wanted)
        if opened is None:
            self._as_region(call, sights, is_unlike=False)
        elif _is_alike(opened, sights):
            self._as_ops(call, opened, sights)
        else:
            self._as_region(call, sights, is_unlike=any(kinds))

    def append_ops(self, call: Call) -> None:
        """Of a call that is in the open block as one node."""
        if (opened := self._interpret(call, is_told=False)) is not None:
            self._transcribe(call, opened)

    def site_of(self, call: Call) -> Site:
        """For when it is one node."""
        stack, scope = call.place.stack, call.program.name
        return self._scribe.site(
            families.COMPILED, stack, traits=Trait.IMPURE, parameters=("x",), scope=scope
        )

    def _lives(self, call: Call) -> list[Live]:
        return [
            tape.number(x, aval) if value is None else (tape.slot_of(aval), x)
            for x, value, aval in zip(call.operands, call.inputs, call.jaxpr.in_avals, strict=True)
        ]

    def _as_one_op(self, call: Call, sights: list[Sight]) -> Tape:
        """Most eager calls are. The program has just computed what it gives."""
        (known,), inputs = call.program.tape.entries, [slot for slot, _ in self._lives(call)]
        given = dict(zip(call.program.tape.inputs, inputs, strict=True))
        place = self.places.inside(known.place, call.place)
        entry = Entry(known.op, known.params, [given.get(s, s) for s in known.inputs], place)
        for slot, sight in zip(known.outputs, sights, strict=True):
            kept = sight if known.params is None else sight._replace(array=None)
            entry.outputs.append(Slot(slot.shape, slot.dtype, entry, sight=kept, shown=sight.array))
        return Tape(inputs, [entry], entry.outputs)

    def _interpret(self, call: Call, *, is_told: bool) -> Tape | None:
        program = call.program
        if not program.why_closed:
            interpreter = Interpreter(self.places, self._scribe)
            try:
                with internals.unobserved():
                    return interpreter.tape(call.jaxpr, self._lives(call), call.place)
            except Exception as error:
                program.why_closed = regions.why_closed(error)
        if is_told:
            self._refusals.tell(program.name, program.why_closed)
        return None

    def _as_ops(self, call: Call, opened: Tape, sights: list[Sight]) -> None:
        """Its results are the program's own, which may differ from the ops' in their last bits."""
        read = {slot for entry in opened.entries for slot in entry.inputs}
        pairs = list(zip(opened.outputs, sights, strict=True))
        for slot, sight in pairs:
            if slot not in read and slot.sight is not None and slot.sight.row != sight.row:
                slot.sight = sight
        self._transcribe(call, opened)
        for slot, sight in pairs:
            if slot.maker is None and slot not in call.values:
                call.values[slot] = self._constant(call, slot, sight)
            is_other = slot.sight is not None and slot.sight.row != sight.row
            call.outputs.append(self._result(call, slot, sight) if is_other else call.values[slot])

    def _result(self, call: Call, slot: Slot, sight: Sight) -> Value:
        """A node of its own, since later ops have read the op's and must replay from that."""
        scribe, source = self._scribe, call.values[slot]
        place = slot.maker.place if slot.maker else call.place
        value = scribe.output(sight, place.stack, is_kept=True)
        site = scribe.site(
            "compiled_result",
            place.stack,
            meaning="move",
            traits=Trait.IMPURE | Trait.POINTWISE,
            parameters=("x",),
            scope=place.scope,
        )
        scribe.add(site, self._recorder.log.stages[source.node], (INPUT, None), [source])
        return value

    def _transcribe(self, call: Call, opened: Tape) -> None:
        pairs = zip(opened.inputs, call.inputs, strict=True)
        call.opened, call.values = opened, {s: value for s, value in pairs if value is not None}
        is_update = bool(call.roles.weights) and not call.roles.has_backward
        self._transcriber.write(opened, call.values, losses_in(opened), is_update=is_update)

    def _constant(self, call: Call, slot: Slot, sight: Sight) -> Value:
        scribe, stack = self._scribe, call.place.stack
        if slot.number is None:
            return scribe.leaf(sight, stack)
        value = scribe.output(sight, stack, is_kept=True)
        site = scribe.site("full", stack, traits=Trait.IMPURE, parameters=("value",))
        scribe.add(site, Stage.FORWARD.value, (slot.number, None), ())
        return value

    def _as_region(self, call: Call, sights: list[Sight], *, is_unlike: bool) -> None:
        """`is_unlike` says that its ops do not give the NaN or Inf that it does."""
        scribe, place, program = self._scribe, call.place, call.program
        stage = Stage.FORWARD
        if place.is_backward or (call.roles.weights and not call.roles.has_backward):
            stage = Stage.BACKWARD if place.is_backward else Stage.OPTIMIZER
        site = self.site_of(call)
        is_differentiable = call.roles.has_backward or place.is_differentiated
        scribe.announce(site, stage.value, is_differentiable=is_differentiable)
        call.outputs = [scribe.output(sight, place.stack, is_kept=True) for sight in sights]
        inputs = [value for value in call.inputs if value is not None]
        arguments = (INPUT,) * len(inputs), None
        node = scribe.add(site, stage.value, arguments, inputs, is_differentiable=is_differentiable)
        if is_unlike or (program.why_closed and any(sight.is_nonfinite for sight in sights)):
            regions.log_opening(scribe, node, failure=program.why_closed or None)


def _lasting(argument: Any, is_donating: bool) -> Any:
    """While the host has a view of an array, JAX does not write to it."""
    if isinstance(argument, Number) or (isinstance(argument, jax.Array) and not is_donating):
        return argument
    array = look(argument, False).array
    if array is None and isinstance(argument, jax.Array):
        with internals.unobserved():
            return argument.copy()
    return array


def _is_alike(opened: Tape, sights: list[Sight]) -> bool:
    """Whether its ops give each NaN or Inf that the compiled code does.

    They may give more: the compiler turns `x * mask` into a choice, and `log(exp(x))` into `x`.
    """
    pairs = zip(opened.outputs, sights, strict=True)
    return all(not slot.sight or slot.sight.is_nonfinite >= x.is_nonfinite for slot, x in pairs)
