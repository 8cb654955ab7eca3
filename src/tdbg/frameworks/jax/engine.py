"""Capture of a JAX program. Compiled code stays compiled, and each call of it is seen."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence, Set
from typing import Any

import jax

from tdbg.capture.judge import Watched
from tdbg.capture.log import ModelCall, Value
from tdbg.frameworks.base import BaseEngine
from tdbg.frameworks.jax import internals, ops
from tdbg.frameworks.jax.calls import Call, Calls
from tdbg.frameworks.jax.eager import EagerPasses
from tdbg.frameworks.jax.effects import Effects
from tdbg.frameworks.jax.lasting import Lasting
from tdbg.frameworks.jax.sights import look
from tdbg.frameworks.jax.tap import Tap
from tdbg.frameworks.jax.training import Training
from tdbg.model.outcome import Failure

_LAYERS = ("dot_general", "conv_general_dilated")


class Engine(BaseEngine):
    folder = internals.FOLDER
    version = str(jax.__version__)

    def install(self, *, is_late: bool) -> None:
        super().install(is_late=is_late)
        self._calls = Calls(self.scribe)
        self._training = Training(self.scribe, Lasting(self._calls))
        self._effects = Effects(self.scribe, self._calls, self._training)
        self._eager = EagerPasses(self.hooks, self.scribe, self._calls, self._training)
        self._last_closed: tuple[int, Call] | None = None
        Tap(self.hooks, self._begin, self._end).install()
        self.hooks.wrap(internals.api, "vjp", self._eager.vjp)
        self.hooks.on_removal(internals.trace_custom_derivatives())

    def state(self) -> Sequence[Watched]:
        return self._training.lasting.state(self.recorder.stacks.here())

    def leaf_gradients(self) -> Mapping[str, Value]:
        return self._training.gradients()

    def has_optimizer(self, apart_from: Set[int] = frozenset()) -> bool:
        return self._training.has_optimizer(apart_from)

    @staticmethod
    def has_op(op: str) -> bool:
        return op in ops.pure_primitives()

    def before_the_end(self) -> None:
        self._training.settle_doubt()
        self._open_last_step()

    def explain(self, error: BaseException) -> Failure:
        self._training.settle_doubt(is_kept=True)
        return super().explain(error)

    def _open_last_step(self) -> None:
        """So that it can be inspected."""
        if self._last_closed is None:
            return
        (serial, call), log = self._last_closed, self.recorder.log
        if serial == log.serial and self.listener.wants_every_op(0, unasked_too=call.is_on_cpu):
            self._calls.append_ops(call)
            log.named.update(self._effects.gradients_of(call))

    def _begin(self, jaxpr: Any, arguments: Sequence[Any], is_donating: bool) -> Call | None:
        call = self._calls.locate(jaxpr, arguments)
        if internals.is_in_callback(call.stack):  # A wait there may be one for the caller.
            return None
        if not self._eager.claims(call):
            self._effects.before(call)
            if self._is_model(call):
                self.recorder.model_call_begins(call.stack, has_gradient=False, is_whole=True)
        self._calls.read_inputs(call, is_donating=is_donating)
        return call

    def _end(self, call: Call, results: Sequence[Any]) -> None:
        recorder, log = self.recorder, self.recorder.log
        if call.serial != log.serial:  # Another thread has begun a block.
            self._calls.read_inputs(call, is_donating=False)
        call.results, sights = results, [*map(look, results)]
        is_model = self._is_model(call)
        is_needed = is_at_risk = self._effects.is_at_risk(call, sights)
        is_needed |= not recorder.steps.is_training and any(s.is_nonfinite for s in sights)
        is_wanted = (is_model or recorder.steps.is_training) and self._is_wanted(call)
        with self.scribe.timing(call.lap, has_waited=not call.is_on_cpu):
            self._calls.log(call, sights, is_wanted=is_wanted, is_needed=is_needed)
        for result, value in zip(results, call.outputs, strict=True):
            if isinstance(result, jax.Array) and value.buffer >= 0:
                self.scribe.bind(result, value)
        if call.roles.has_backward or (is_model and not recorder.steps.is_training):
            self._last_closed = None if call.opened else (log.serial, call)
        self._effects.after(call, is_at_risk=is_at_risk)
        if is_model:
            outputs = call.outputs if call.opened or is_needed else []
            nodes = range(call.first_node, len(log.sites))
            recorder.model_call_ended(call.stack, ModelCall(nodes, False), outputs)

    def _is_wanted(self, call: Call) -> bool:
        steps = self.recorder.steps
        wants = functools.partial(self.listener.wants_every_op, steps.number)
        is_cheap = call.is_on_cpu and steps.is_training
        return wants(unasked_too=False) or (
            is_cheap and wants(unasked_too=True) and call.program.affords_opening()
        )

    def _is_model(self, call: Call) -> bool:
        """A function of the user's that takes weights, and does not train them."""
        roles, program = call.roles, call.program
        if roles.has_backward or roles.from_gradients or call.place.is_differentiated:
            return False
        given, made = (
            [(slot.shape, slot.dtype) for slot in slots]
            for slots in (program.tape.inputs, program.tape.outputs)
        )
        if self.recorder.steps.is_training:
            has_weights = bool(self._training.lasting.weights_among(call.arguments))
            return program.is_users and has_weights and given != made  # That is a projection.
        pairs = zip(program.tape.inputs, program.paths, strict=True)
        has_tree = any(slot.is_inexact and len(path) > 1 for slot, path in pairs)
        is_iteration = program.is_users and len(given) > 1 and given[:1] == made[:1]
        return (has_tree or is_iteration) and any(
            entry.op in _LAYERS for entry in program.tape.entries
        )
