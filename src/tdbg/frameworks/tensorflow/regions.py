"""Logs a call of a graph as one node, and tells of the training that it is known to have done."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tdbg.capture.arrays import Sight, sight_of
from tdbg.capture.log import Value
from tdbg.capture.scribe import Scribe
from tdbg.frameworks.regions import log_opening
from tdbg.frameworks.tensorflow.calls import Call
from tdbg.frameworks.tensorflow.sights import NAMES, on_host
from tdbg.frameworks.tensorflow.training import Training
from tdbg.frameworks.tensorflow.transcripts import Transcriber
from tdbg.frameworks.tensorflow.variables import Variable, Variables
from tdbg.model import families
from tdbg.model.op import INPUT, Stage, Trait

_TRACKED = -1  # stands for the position of a loss that is worked out, and not returned


class Regions:
    def __init__(
        self, scribe: Scribe, variables: Variables, transcriber: Transcriber, training: Training
    ) -> None:
        self._scribe, self._recorder = scribe, scribe.recorder
        self._variables, self._transcriber, self._training = variables, transcriber, training

    def log(self, call: Call, failure: dict[str, Any] | None) -> None:
        """`failure` is given where opening it was tried, and did not explain its results."""
        training, stack, updates = self._training, call.stack, call.updates()
        sources = list(dict.fromkeys(each for weights in call.passes() for each in weights))
        for turns_left in range(max((count for _, count in updates), default=0), 1, -1):
            for mark, count in updates:  # Its node goes into the last of its steps.
                if count >= turns_left:
                    training.expect(mark.variables, stack, has_pass=True)
                    training.begin_pass(mark.variables, stack)
                    training.begin_update(mark, stack)
                    training.end_update()
        if sources:
            training.expect(sources, stack, has_pass=True)
            training.begin_pass(sources, stack)
        is_update = bool(updates) and not sources
        outputs = self._add(call, Stage.OPTIMIZER if is_update else call.place.stage, failure)
        if sources:
            self._end_pass(call, outputs)
        for mark, _ in updates:
            training.begin_update(mark, stack)
            training.end_update()
        if not updates:
            is_sure = bool(sources) and not call.program.hides_steps
            training.after_writes([x for x in call.old if _is_written(call, x, is_sure)], stack)

    def learn_loss_sites(self, call: Call) -> None:
        """From a call that was opened, so that the findings see one course of each loss."""
        log, lessons = self._recorder.log, call.program.lessons
        losses = {at: self._scribe.find(call.results[at]) for at in lessons.loss_at}
        losses[_TRACKED] = next(reversed(log.losses), None)
        lessons.loss_sites = {at: log.sites[value.node] for at, value in losses.items() if value}

    def inputs_of(self, call: Call) -> list[Value]:
        pairs = [(x, self._transcriber.read(x, call.place)) for x in call.arguments if _is_read(x)]
        call.read = {x: value for x, value in pairs if isinstance(x, Variable)}
        return [value for _, value in pairs]

    def _add(self, call: Call, stage: Stage, failure: dict[str, Any] | None) -> dict[int, Value]:
        """Gives the values of its results, by position."""
        scribe, place, name = self._scribe, call.place, call.program.name
        inputs, stack, log = self.inputs_of(call), place.stack, self._recorder.log
        site = scribe.site(
            families.COMPILED, stack, traits=Trait.IMPURE, parameters=("inputs",), scope=name
        )
        is_differentiable = place.is_taped or bool(call.passes())
        scribe.announce(site, stage.value, is_differentiable=is_differentiable)
        outputs = {}
        for at, (result, sight) in enumerate(zip(call.results, call.sights, strict=True)):
            if sight is not None:
                outputs[at] = scribe.output(sight, stack, is_kept=True)
                scribe.bind(result, outputs[at])
        for variable, sight in call.changes.items():
            value = scribe.output(sight, stack, is_kept=True)
            self._variables.write(variable, call.new[variable], value, stack)
        if call.passes() and not call.program.lessons.loss_at and (loss := _tracked_loss(call)):
            outputs[_TRACKED] = scribe.output(loss, stack, is_kept=True)
        arguments = [INPUT] * len(inputs), None
        node = scribe.add(site, stage.value, arguments, inputs, is_differentiable=is_differentiable)
        if failure is not None:
            log_opening(scribe, node, **failure)
        if call.passes() and log.first_backward is not None and log.first_backward <= node:
            log.first_backward = len(log.sites)
        self._recorder.timeline.conduct.is_light |= is_differentiable
        return outputs

    def _end_pass(self, call: Call, outputs: dict[int, Value]) -> None:
        lessons = call.program.lessons
        losses = [outputs[at] for at in (*lessons.loss_at, _TRACKED) if at in outputs]
        gradients = {x: outputs[at] for x, at in lessons.gradient_at.items() if at in outputs}
        self._recorder.timeline.conduct.loss_sites.update(
            (outputs[at].position, site) for at, site in lessons.loss_sites.items() if at in outputs
        )
        self._training.end_pass(losses, gradients or None, call.stack)


def _is_read(operand: Any) -> bool:
    if isinstance(operand, Variable):
        return operand.tensor is not None
    return operand._datatype_enum() in NAMES


def _is_written(call: Call, variable: Variable, is_sure: bool) -> bool:
    """A gradient of 0 changes no value, but the write still moves it to other memory."""
    return variable in call.changes or (is_sure and call.is_moved(variable))


def _tracked_loss(call: Call) -> Sight | None:
    """Keras returns the mean of the epoch so far, and keeps its sum and count."""
    grown = {
        variable.label: float(on_host(call.new[variable])) - float(on_host(call.old[variable]))
        for variable in call.changes
        if variable.label in ("loss.total", "loss.count") and call.old[variable] is not None
    }
    loss = grown.get("loss.total", 0) / (grown.get("loss.count") or math.nan)
    return sight_of(np.array(loss, np.float32)) if math.isfinite(loss) else None
