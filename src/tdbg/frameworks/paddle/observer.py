"""Logs one call of an op in dynamic mode."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from tdbg.capture.clock import CLOCK, Lap
from tdbg.capture.hooks import Hooks
from tdbg.capture.log import Value
from tdbg.capture.scribe import Scribe
from tdbg.capture.steps import Event
from tdbg.frameworks.paddle import internals, ops, sights
from tdbg.frameworks.paddle.arguments import Encoder, Interned
from tdbg.frameworks.paddle.cells import Cell, Cells, Forward
from tdbg.frameworks.paddle.gradients import Gradients
from tdbg.frameworks.paddle.internals import BACKWARD, FORWARD, Tensor, tensors_in, thread
from tdbg.frameworks.paddle.ops import Op
from tdbg.frameworks.paddle.pausing import LiveOp
from tdbg.frameworks.paddle.tracker import Tracker
from tdbg.model.dtypes import Array
from tdbg.model.layout import Layout
from tdbg.model.location import Stack
from tdbg.model.op import OUTPUT, Kind, Site, Stage, Trait

_ALIASES = {"x": "input", "y": "other", "axis": "dim"}


@dataclass(slots=True)
class Call:
    op: Op
    site: Site
    stage: int
    serial: int
    arguments: tuple[Any, ...]
    operands: list[Any]
    inputs: list[Value]
    written: list[Any]
    cells: list[Cell | None] = field(default_factory=list)
    is_differentiable: bool = False
    is_inert: bool = False


class Observer:
    def __init__(self, scribe: Scribe, hooks: Hooks) -> None:
        self.scribe, self.recorder, self.hooks = scribe, scribe.recorder, hooks
        self.tracker = Tracker(scribe)
        self.gradients = Gradients(scribe, self.tracker)
        self.cells = Cells(hooks, self.tracker, self.gradients)
        self.trained: set[int] = set()  # the ids of the memories of the last pass's leaves
        self.name_of: Callable[[Any], str | None] = lambda weight: None
        self._interned = Interned()

    def observe(
        self, op: Op, run: Callable[[], Any], args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        """`args` and `kwargs` are what the op is logged with, and `run` gives its result."""
        hooks, gate = self.hooks, self.scribe.gate
        call = hooks.safely(self._begin, op, args, kwargs)
        if call is None:
            return run()
        if gate is not None:
            with CLOCK, internals.uncompiled():
                gate.before_op(live := self._live(call, call.inputs, call.operands))
            call.inputs = [live.replaced.get(value, value) for value in call.inputs]
        lap = Lap()
        result = run()
        ended = hooks.safely(self._end, call, result, lap.end())
        if gate is not None and ended is not None:
            with CLOCK, internals.uncompiled():
                gate.after_op(self._live(call, *ended))
        return result

    def cell_of(self, tensor: Any, value: Value) -> Cell | None:
        return self.cells.of(tensor, self.recorder.log.sites[value.node])

    def _begin(self, op: Op, args: Sequence[Any], kwargs: dict[str, Any]) -> Call:
        recorder, tracker, stack = self.recorder, self.tracker, self.recorder.stacks.here(2)
        args, kwargs = _by_position(op, args, kwargs) if kwargs else (list(args), kwargs)
        written = [t for at in op.written if at < len(args) for t in tensors_in(args[at])]
        written += tensors_in(kwargs.get("out"))
        encoder = Encoder()
        if op.meaning == "copy":
            encoded = [OUTPUT, encoder.encode(args[1])]
        else:
            encoded = [encoder.encode(value) for value in ops.reordered(args, op.order)]
        named = {key: encoder.encode(value) for key, value in kwargs.items() if key != "name"}
        operands = encoder.operands
        tracked = [x for x in operands if isinstance(x, Tensor) and not x.stop_gradient]
        tracked = tracked if internals.is_grad_enabled() else []
        is_differentiable = not all(map(tracker.is_inert, tracked))
        stage = thread.stage
        if stage == BACKWARD and is_differentiable and _is_recomputing(stack):
            stage = int(Stage.RECOMPUTE)
        elif stage != BACKWARD:
            if is_differentiable and recorder.steps.anchor is not None:
                recorder.before(stack, Event.DIFFERENTIABLE_OP if stage == FORWARD else Event.OP)
            self.scribe.before_op(stack)
        if written and recorder.expects_manual_update and stage == FORWARD:
            entries = filter(None, map(tracker.entry, written))
            if any(id(entry.memory) in self.trained for entry in entries):
                recorder.manual_update_begins(stack)
        inputs = [tracker.read(operand, stack) for operand in operands]
        for tensor in written:
            tracker.before_write(tensor)
        is_pure = bool(op.target) and encoder.is_complete and kwargs.get("out") is None
        parameters, meaning = _parameters(op, len(encoded)), op.meaning
        if op.name in ops.SETTINGS_MATTER:
            meaning = ops.meaning_of(op, dict(zip(parameters, encoded, strict=True)) | named)
        elif op.name == "full" and written and stage == internals.OPTIMIZER:
            meaning = "set_learning_rate"  # NaN from a schedule is no marker.
        site = self.scribe.site(
            op.name,
            stack,
            meaning=meaning,
            target=op.target if is_pure else "",
            traits=op.traits if is_pure else op.traits | Trait.IMPURE,
            parameters=parameters,
            scope=thread.scope,
            related=thread.differentiated if stage == BACKWARD else (),
        )
        arguments = self._interned((*encoded, named or None))
        call = Call(op, site, stage, recorder.log.serial, arguments, operands, inputs, written)
        call.is_inert = bool(tracked) and not is_differentiable
        if is_differentiable:
            call.cells = list(map(self.cell_of, operands, inputs))
            call.is_differentiable = True
        return call

    def _end(self, call: Call, result: Any, lap: Lap) -> tuple[list[Value], list[Any]]:
        tracker, log, site = self.tracker, self.recorder.log, call.site
        if call.serial != log.serial:  # Another thread has begun a block.
            call.inputs = [tracker.read(operand, site.stack) for operand in call.operands]
        tensors = outputs_of(result, call.written)
        is_kept = Trait.IMPURE in site.traits
        if not call.written and len(tensors) == 1 and any(tensors[0] is x for x in call.operands):
            return [], []  # It had nothing to do.
        if _is_view(call, tensors):
            values = [tracker.view(tensors[0], call.inputs[0])]
            site = self.scribe.site(
                site.op,
                site.stack,
                meaning=ops.VIEWS[site.op],
                target=site.target,
                kind=Kind.VIEW,
                parameters=site.parameters,
                scope=site.scope,
                related=site.related,
            )
        else:
            values = [self._output(call, tensor, is_kept) for tensor in tensors]
        node = len(log.sites)
        log.add(site, call.stage, call.arguments, call.inputs)
        if internals.is_on_cpu():
            lap.put(log.times, node)
        call.site = site
        if call.is_differentiable and not all(tensor.stop_gradient for tensor in tensors):
            log.differentiable.add(node)
            op = Forward(site, log.serial, node, call.arguments, call.inputs, values, call.cells)
            self.cells.attach(op, tensors)
        if call.is_inert or (call.is_differentiable and call.written):
            for entry in filter(None, map(tracker.entry, tensors)):
                entry.is_inert = call.is_inert
        if call.stage == BACKWARD:
            self.gradients.note(values)
        for probe in self.recorder.probes:
            for value, tensor in zip(values, tensors, strict=True) if probe.wants(site) else ():
                if value.ready:
                    probe.take(log, value, functools.partial(_rows, tensor, value.layout))
        return values, tensors

    def _output(self, call: Call, tensor: Any, is_kept: bool) -> Value:
        tracker, stack = self.tracker, call.site.stack
        target = _written_as(tensor, call.written)
        if target is None:
            return tracker.output(tensor, stack, is_kept=is_kept)
        value = tracker.write(target, stack, is_kept=is_kept)
        if target is not tensor:
            tracker.share(target, tensor)
        return value

    def _live(self, call: Call, values: list[Value], tensors: list[Any]) -> LiveOp:
        tensors_at_hand = {
            value: tensor
            for value, tensor in zip(values, tensors, strict=True)
            if isinstance(tensor, Tensor) and not value.layout.form
        }
        live = LiveOp(self.scribe, self.tracker, call.site, call.stage, tensors_at_hand)
        live.is_differentiable, live.name_of = call.is_differentiable, self.name_of
        return live


def outputs_of(result: Any, written: list[Any]) -> list[Any]:
    """What an op gave, and then what it wrote without giving it."""
    given = tensors_in(result)
    if not written:
        return given
    returned = [_written_as(tensor, written) for tensor in given]
    return given + [tensor for tensor in written if not any(tensor is x for x in returned)]


def _written_as(tensor: Any, written: list[Any]) -> Any:
    for target in written:
        if target is tensor:
            return target
    address = sights.address_of(tensor) if written else 0
    return next((t for t in written if address and sights.address_of(t) == address), None)


def _is_view(call: Call, tensors: list[Any]) -> bool:
    if call.op.name not in ops.VIEWS or call.written or len(call.operands) != 1:
        return False
    (source,), result = call.operands, tensors[0] if len(tensors) == 1 else None
    return (
        result is not None
        and call.inputs[0].ready
        and sights.address_of(result) == sights.address_of(source) != 0
        and result._numel() == call.inputs[0].layout.count
        and bool(result.is_contiguous() and source.is_contiguous())
    )


def _by_position(
    op: Op, args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """The first two arguments, if they were given by name."""
    args, kwargs = list(args), dict(kwargs)
    for name in op.parameters[len(args) : 2]:
        key = name if name in kwargs else _ALIASES.get(name)
        if key not in kwargs:
            break
        args.append(kwargs.pop(str(key)))
    return args, kwargs


def _is_recomputing(stack: Stack) -> bool:
    return any(not frame.is_user and "recompute" in frame.file for frame in stack)


@functools.lru_cache(maxsize=4096)
def _parameters(op: Op, count: int) -> tuple[str, ...]:
    names = [*op.parameters[:count], *(f"arg{at}" for at in range(len(op.parameters), count))]
    return tuple(ops.reordered(names, op.order))


def _rows(tensor: Any, layout: Layout, most_elements: int | None = None) -> Array:
    array = sights.borrow(tensor, layout)
    if most_elements is None or layout.count <= most_elements:
        return array
    return array[: max(layout.shape[0] * most_elements // layout.count, 1)]
