"""Turns each op that the dispatcher runs into a node of the open block."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch

from tdbg.capture.clock import CLOCK
from tdbg.capture.log import UNREAD, Memory, Value
from tdbg.capture.recorder import Recorder
from tdbg.capture.steps import Event
from tdbg.frameworks.torch import internals
from tdbg.frameworks.torch.buffers import bytes_of
from tdbg.frameworks.torch.calls import BACKWARD, FORWARD, OPTIMIZER, RECOMPUTE, Call, Local
from tdbg.frameworks.torch.gpu.gpu_timer import GpuTimer
from tdbg.frameworks.torch.ops import (
    OVERWRITE,
    PEEK,
    READ,
    UPDATE,
    OpSpec,
    encode_constant,
    outputs_of,
    spec_of,
    tensors_in,
)
from tdbg.frameworks.torch.tracker import Tracker
from tdbg.model import families
from tdbg.model.location import Stack
from tdbg.model.op import INPUT, OUTPUT, Kind, Site, Trait

_NUMBERS = frozenset({int, float, bool, type(None)})
LARGE_BYTES = 4 * 10**6  # a table that an indexing op should not make us read or copy whole
_MOST_SITES = 100_000
_CHECKPOINT = os.path.join("torch", "utils", "checkpoint.py")
_PSEUDO_OPS = {Kind.LEAF: "tensor", Kind.REREAD: "reread", Kind.OPAQUE: families.EXTERNAL_WRITE}


class Reader(Protocol):
    """What hooks ask of `Observer` in each step. Its compiled shortcuts do the same, faster."""

    def read_all(self, tensors: Sequence[torch.Tensor], stack: Stack) -> list[Value]: ...
    def read_weights(self, tensors: Sequence[torch.Tensor], stack: Stack) -> list[Value]: ...


class Observer:
    """`begin` and `end` take the recorder's lock. Callers of the other methods hold it."""

    __slots__ = ("__dict__", "backward_thread")  # The native logger reads it in place.

    def __init__(self, recorder: Recorder, on_first_op: Callable[[], None]) -> None:
        self.recorder = recorder
        self._on_first_op: Callable[[], None] | None = on_first_op
        self.tracker = Tracker(recorder, self._add_pseudo_node)
        self.gpu_timer: GpuTimer | None = None  # where there is a GPU
        self.local = Local()
        self.backward_thread = self.local.state  # the one that called backward
        self.has_sensitive_backward = False
        self.trained: set[Memory | None] = set()  # of the weights that the last pass reached
        self._timeline, self._steps = recorder.timeline, recorder.steps
        self._here = recorder.stacks.here
        self._sites: dict[tuple[Any, ...], tuple[Site, int]] = {}
        recorder.stacks.on_forgetting.append(self._sites.clear)
        self.reading_at: Stack = ()  # of the op or the hook whose inputs are being read
        self.quickly: Reader = self
        self.on_collective: Callable[[Call, Sequence[Any], Any], None] = lambda *_: None

    def begin(self, func: Any, types: Any, args: tuple[Any, ...], kwargs: Any) -> Call | None:
        """None for an op that gets no node."""
        if (spec := self.spec_to_log(func, types, args)) is None:
            return None
        with CLOCK, self.recorder.lock:
            call = self.locate(spec, self._here(3))
            self.read_arguments(call, args, kwargs)
        self.start_timing(call)
        return call

    def end(self, call: Call, result: Any) -> None:
        self.stop_timing(call)
        with CLOCK, self.recorder.lock:
            self._finish(call, result)

    @staticmethod
    def start_timing(call: Call) -> None:
        call.lead, call.began = CLOCK.lead(), time.monotonic_ns()

    @staticmethod
    def stop_timing(call: Call) -> None:
        """Only the first time counts."""
        if not call.took:
            call.took = CLOCK.end_op(call.began, time.monotonic_ns())
            try:
                if call.events is not None:
                    call.events.close()
            finally:
                CLOCK.go()

    @staticmethod
    def spec_to_log(func: Any, types: Any, args: tuple[Any, ...]) -> OpSpec | None:
        spec = spec_of(func)
        return None if spec.is_ignored or (spec.is_composite and _is_plain(types, args)) else spec

    def locate(self, spec: Any, stack: Stack) -> Call:
        """Work out where in the program an op is. This may begin a new block."""
        thread, call = self.local.state, Call()
        sequence = internals.next_sequence_number()
        call.spec, call.forward, call.random_state = spec, -1, None
        call.lead, call.began, call.took, call.events = 0, 0, 0, None
        call.is_differentiable = is_differentiable = sequence != thread.makers.sequence
        stage, scope = thread.stage, thread.scope
        related: Stack = ()
        node = internals.current_autograd_node()
        if node is not None or stage == BACKWARD:
            stage = BACKWARD
            caller, serial = self.backward_thread, self._timeline.log.serial
            maker = thread.maker_of_node(node, caller)
            scope, related, call.forward = thread.forward_of(maker, caller, serial)
        elif self._steps.anchor is not None and stage != OPTIMIZER:
            self.recorder.before(stack, Event.DIFFERENTIABLE_OP if is_differentiable else Event.OP)
        if len(self._timeline.log.sites) > self.recorder.most_nodes:
            self.recorder.cut_long_block(stack)
            call.forward = -1
        key = spec, id(stack), scope, id(related), stage
        call.site, call.stage = self._sites.get(key) or self._new_site(key, stack, related)
        call.log, self.reading_at = self._timeline.log, stack or related
        return call

    def _finish(self, call: Call, result: Any) -> None:
        log, spec, tracker, stack = self._timeline.log, call.spec, self.tracker, call.site.stack
        if log is not call.log:  # Another thread began a block while the op ran.
            self._rejoin(call)
        if spec.kind is Kind.COMPUTE:
            flagged, first = len(log.flagged), len(log.values)
            if not call.written and type(result) is torch.Tensor and not spec.is_pending:
                outputs = [result]
                tracker.result(result, stack)
            else:
                outputs = self._add_outputs(call, result)
            if spec.is_impure or spec.is_random or not all(v.backed for v in call.inputs):
                self._keep_results(call, outputs, log.values[first:])
            if len(log.flagged) > flagged:
                self._add_checked(call, first)
                return
        elif spec.kind is Kind.VIEW:
            source = call.inputs[0] if call.inputs else None
            for output in [result] if type(result) is torch.Tensor else outputs_of(result, ()):
                value = tracker.view(output, source, may_reach_beyond=spec.may_reach_beyond)
                if spec.op == "detach" and value.buffer >= 0:
                    log.memories[value.buffer].detached_at = stack
        else:
            for output in outputs_of(result, ()):
                tracker.allocation(output, stack)
        self.add(call)

    def add(self, call: Call) -> None:
        log = call.log
        if call.is_differentiable:
            self.local.state.note_autograd_nodes(call.site, log, internals.next_sequence_number())
        log.add(call.site, call.stage, call.arguments, call.inputs, call.forward)
        call.note_time()

    @staticmethod
    def node_of(call: Call) -> int | None:
        """Of an op that has been logged. Another thread may have logged ops since."""
        sites = call.log.sites
        return next((n for n in range(len(sites) - 1, -1, -1) if sites[n] is call.site), None)

    @staticmethod
    def outputs(call: Call, result: Any) -> tuple[list[Value], list[torch.Tensor]]:
        """The values of an op that has been logged, and the tensor of each."""
        log, written = call.log, call.written
        tensors = written if written and result is written[0] else outputs_of(result, written)
        values = [] if (node := Observer.node_of(call)) is None else log.outputs_of(node)
        return (values, tensors) if len(values) == len(tensors) else ([], [])

    def read(self, tensor: torch.Tensor, stack: Stack) -> Value:
        """A tensor's value, for a hook and not for an op."""
        self.reading_at = stack
        return self.tracker.read_summary(tensor)

    def read_all(self, tensors: Sequence[torch.Tensor], stack: Stack) -> list[Value]:
        with self.tracker.devices.together():
            return [self.read(tensor, stack) for tensor in tensors]

    def read_weights(self, tensors: Sequence[torch.Tensor], stack: Stack) -> list[Value]:
        self.reading_at = stack
        return [self.tracker.read_weight(internals.unwrapped(tensor)) for tensor in tensors]

    def catch_unseen_writes(self, weights: list[torch.Tensor], stack: Stack) -> None:
        """An optimizer with a kernel of its own leaves no op that wrote the weights."""
        self.reading_at = stack
        self.tracker.verify(weight for weight in weights if weight.grad is not None)

    def read_arguments(self, call: Call, args: Sequence[Any], kwargs: Any) -> None:
        spec = call.spec
        call.inputs, call.tensors, call.written = [], [], []
        if spec.is_import:
            call.arguments = (None,)
            return
        roles = spec.roles
        if spec.is_indexed and self._is_large_table(args[0]):
            roles = (PEEK, *roles[1:])
            call.written += args[:1] if spec.writes else ()
        encoded = [
            value if type(value) in _NUMBERS else self._encode(call, value, role)
            for value, role in zip(args, roles, strict=False)
        ]
        if kwargs:
            roles_by_name = spec.role_of
            encoded.append({k: self._encode(call, v, roles_by_name[k]) for k, v in kwargs.items()})
        else:
            encoded.append(None)
        call.arguments = tuple(encoded)
        for tensor in call.written:
            memory = self.tracker.before_write(tensor, is_sparse=roles is not spec.roles)
            if memory is not None and memory.is_weight:
                self.writes_weight(call, memory)
        self.has_sensitive_backward |= spec.changes_backward
        if spec.collective:
            self.on_collective(call, args, kwargs)
        if spec.is_random:
            call.random_state = self._random_state(call, args, kwargs)

    def _encode(self, call: Call, value: Any, role: int) -> Any:
        if isinstance(value, torch.Tensor):
            if role >= UPDATE:
                call.written.append(value)
                if role == OVERWRITE:
                    return OUTPUT
                role = PEEK if self.tracker.is_unwritten(value) else READ
            call.inputs.append(self.tracker.read(value, role == READ))
            call.tensors.append(value)
            return INPUT
        if type(value) in _NUMBERS:
            return value
        if isinstance(value, list | tuple):
            return tuple([v if type(v) is int else self._encode(call, v, role) for v in value])
        return encode_constant(value)

    def _is_large_table(self, tensor: torch.Tensor) -> bool:
        is_large = self.tracker.locate(tensor)[1].nbytes > LARGE_BYTES
        return is_large and not tensor.requires_grad and not self.tracker.is_weight(tensor)

    def writes_weight(self, call: Call, memory: Memory) -> None:
        if call.stage == FORWARD and self.recorder.expects_manual_update and memory in self.trained:
            self.recorder.manual_update_begins(call.site.stack)
        call.log.weight_writes.add(len(call.log.sites))

    def _add_outputs(self, call: Call, result: Any) -> list[torch.Tensor]:
        written = call.written
        outputs = written if written and result is written[0] else outputs_of(result, written)
        # After a few finite rows went into a large table, reading all of it would tell little.
        is_sparse = call.spec.is_indexed and bool(written) and not call.inputs[0].ready
        summarize = not is_sparse or any(value.is_nonfinite for value in call.inputs)
        summarize &= not call.spec.is_pending
        is_written = bool(written) or call.spec.is_impure
        with self.tracker.devices.together():
            for tensor in outputs:
                if call.spec.is_copy and call.inputs:
                    self.tracker.copied(tensor, call.inputs[0], call.site.stack)
                else:
                    self.tracker.result(tensor, call.site.stack, is_written, summarize)
        if call.spec.is_pending:
            self.tracker.note_in_flight(outputs)
        if written and call.stage != OPTIMIZER:
            self.local.state.note_write(call.site, call.log)
        return outputs

    def _keep_results(self, call: Call, outputs: list[torch.Tensor], values: list[Value]) -> None:
        """Keep what replay needs to get past an op: its random state, or else its outputs."""
        state, can_run = call.random_state, all(value.backed for value in call.inputs)
        if call.site.traits & Trait.SHAPE_ONLY:
            can_run = True
        if can_run and not call.spec.is_impure:
            if not call.spec.is_random:
                return
            # One that reads a tensor must be able to run again, on an injected value.
            is_large = state is not None and sum(v.layout.nbytes for v in values) > state.numel()
            if state is not None and (is_large or call.inputs):
                self.recorder.keeper.keep_random_state(len(call.log.sites), bytes_of(state))
                return
        is_table = call.spec.is_indexed and bool(call.written)
        for tensor, value in zip(outputs, values, strict=True):
            if is_table and value.layout.nbytes > LARGE_BYTES:
                value.ready = value.backed = False
            else:
                self.tracker.keep(tensor, value)

    def _add_checked(self, call: Call, first: int) -> None:
        """Log an op with a non-finite output. If it seems born here, make sure of the inputs."""
        log = call.log
        if call.written or any(
            value.is_nonfinite or not value.ready or value.row is UNREAD for value in call.inputs
        ):
            self.add(call)
            return
        # A node for an unseen write must come before this one, so its outputs step aside.
        outputs = log.values[first:]
        del log.values[first:]
        nodes = len(log.sites)
        if not call.site.traits & Trait.SHAPE_ONLY:
            call.inputs = self.tracker.verify(call.tensors)
        for value in outputs:
            value.position, value.node = len(log.values), len(log.sites)
            log.values.append(value)
        if len(log.sites) > nodes:
            self.recorder.keeper.move_random_state(nodes, len(log.sites))
        self.add(call)

    def _random_state(self, call: Call, args: Sequence[Any], kwargs: Any) -> torch.Tensor | None:
        named = kwargs or {}
        given = (v for v in (*args, *named.values()) if isinstance(v, torch.Generator))
        if (generator := next(given, None)) is not None:
            return generator.get_state()
        first = next(iter(call.tensors or call.written), None)
        device = named.get("device") or (torch.device("cpu") if first is None else first.device)
        if device.type == "cuda" and not torch.cuda.is_current_stream_capturing():
            return torch.cuda.get_rng_state(device)
        return torch.get_rng_state() if device.type == "cpu" else None

    def _rejoin(self, call: Call) -> None:
        call.log, call.forward, call.random_state = self._timeline.log, -1, None
        self.reading_at = call.site.stack
        call.inputs = [self.tracker.read(tensor, False) for tensor in call.tensors]
        for tensor, value in zip(call.tensors, call.inputs, strict=True):
            # What the op has overwritten is gone, so its outputs must be kept instead.
            value.backed &= not any(tensor is written for written in call.written)
        for tensor in call.written:
            self.tracker.before_write(tensor, is_sparse=True)

    def _new_site(self, key: tuple[Any, ...], stack: Stack, related: Stack) -> tuple[Site, int]:
        spec, _, scope, _, stage = key
        if stage == BACKWARD and any(frame.file.endswith(_CHECKPOINT) for frame in stack):
            stage = RECOMPUTE
        elif stack and stack[0].function == "_make_grads":  # the gradient that backward starts from
            stage = BACKWARD
        if self._on_first_op is not None:
            tell, self._on_first_op = self._on_first_op, None
            tell()
        if len(self._sites) > _MOST_SITES:
            self._sites.clear()
        site = Site(
            spec.op, spec.target, spec.kind, spec.traits, spec.parameters, scope, stack, related
        )
        self._sites[key] = site, stage
        return site, stage

    def _add_pseudo_node(
        self, kind: Kind, inputs: Sequence[Value], other: Stack, facts: dict[str, Any] | None
    ) -> None:
        stack = self.reading_at
        if kind is Kind.OPAQUE:  # Its place is where it was written, as far as that is known.
            stack, other = self.recorder.just_warned_at() or other or stack, stack
        site = self.pseudo_site(kind, stack, other)
        self._timeline.log.add(site, self.local.state.stage, (facts,), inputs)

    def pseudo_site(self, kind: Kind, stack: Stack, other: Stack) -> Site:
        scope = self.local.state.scope
        key = kind, id(stack), scope, id(other)
        if key not in self._sites:
            site = Site(_PSEUDO_OPS[kind], "", kind, Trait.NONE, (), scope, stack, other)
            self._sites[key] = site, FORWARD
        return self._sites[key][0]


def _is_plain(types: Any, args: tuple[Any, ...]) -> bool:
    """Other tensors may have kernels of their own for an op that is composite for plain ones."""
    return not types and not any(
        tensor.is_nested or tensor.is_sparse or tensor.is_quantized for tensor in tensors_in(args)
    )
