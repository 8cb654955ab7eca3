"""Decides whether a call of a graph is opened, and logs its ops if so."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tdbg.capture import raised
from tdbg.capture.log import ModelCall, Value
from tdbg.capture.recorder import Listener
from tdbg.capture.scribe import Scribe
from tdbg.errors import Harm
from tdbg.frameworks import regions
from tdbg.frameworks.tensorflow import internals, ops
from tdbg.frameworks.tensorflow.calls import Call
from tdbg.frameworks.tensorflow.events import Mark, Moment, Ran
from tdbg.frameworks.tensorflow.interpreter import (
    CheckFailed,
)
from tdbg.frameworks.tensorflow.opening import Opened, Opener
from tdbg.frameworks.tensorflow.places import Places
from tdbg.frameworks.tensorflow.regions import Regions
from tdbg.frameworks.tensorflow.sights import has_numbers, is_on_cpu, look
from tdbg.frameworks.tensorflow.training import Training
from tdbg.frameworks.tensorflow.transcripts import Transcriber
from tdbg.frameworks.tensorflow.variables import Variable, Variables
from tdbg.model.op import Stage

_PATIENCE = 8  # calls in a row that give the same harmless NaN or Inf, before they stay closed


class Graphs:
    def __init__(
        self,
        scribe: Scribe,
        listener: Listener,
        places: Places,
        variables: Variables,
        transcriber: Transcriber,
        training: Training,
    ) -> None:
        self._scribe, self._recorder, self._listener = scribe, scribe.recorder, listener
        self._variables = variables
        self._transcriber, self._training = transcriber, training
        self._regions = Regions(scribe, variables, transcriber, training)
        self.failed: tuple[Exception, Call] | None = None  # the latest call, if it raised
        self._last_closed: tuple[int, Call] | None = None
        self._opener = Opener(scribe.recorder, places)

    def log(self, call: Call, *, is_model: bool) -> None:
        """The whole call has run, but a program that is stopped must be as the report says."""
        try:
            with self._scribe.timing(call.lap):
                self._log(call, is_model=is_model)
        except Harm:
            call.rewind()
            raise

    def _log(self, call: Call, *, is_model: bool) -> None:
        recorder, program, lessons = self._recorder, call.program, call.program.lessons
        self.failed = None
        self._begin(call, is_model=is_model)
        first_node = len(recorder.log.sites)
        trains = bool(call.passes() or program.marks(Moment.UPDATE_BEGINS))
        is_needed = self._is_needed(call, trains=trains)
        is_due = is_needed or self._is_asked_for(call)
        is_wanted = is_due or self._is_worth_a_look(call, trains=trains)
        if is_needed:  # What kept an earlier call closed may not hold for this one.
            lessons.failure = ""
        opened = self._opener.open(call, is_told=True, is_due=is_due) if is_wanted else None
        if opened is not None and opened.is_alike(is_needed=is_needed):
            self._as_ops(call, opened)
        else:
            facts = {"failure": lessons.failure or None, "is_random": lessons.redraws}
            self._regions.log(call, facts if is_needed and any(call.pattern) else None)
            self._log_fetches(call, call.results, call.results)
            for variable, tensor in call.new.items():
                variable.tensor = tensor
        if trains or (is_model and not recorder.steps.is_training):
            self._last_closed = None if is_wanted else (recorder.log.serial, call)
        if is_model:
            seen = map(self._scribe.find, call.results if is_needed else ())
            nodes = ModelCall(range(first_node, len(recorder.log.sites)), call.place.is_taped)
            outputs = self._models_own([value for value in seen if value], nodes.nodes)
            recorder.model_call_ended(call.stack, nodes, outputs)

    def _models_own(self, results: list[Value], nodes: range) -> list[Value]:
        """An evaluation may also return tables of scores, with NaN for a missing class or label."""
        log = self._recorder.log
        if not self._recorder.steps.is_training or not any(x.is_nonfinite for x in results):
            return results
        layers = {node for node in nodes if log.sites[node].scope}
        spoiled = {node for node in layers if any(x.is_nonfinite for x in log.outputs_of(node))}
        return [
            result
            for result in results
            if not layers
            or result.layout.count == 1
            or spoiled.intersection(log.ancestors([result]))
        ]

    def log_failure(self, call: Call) -> Ran | None:
        """Its exception ends the program. Gives the op that raises it, if one does again."""
        self._begin(call, is_model=False)
        interpreter = self._opener.interpreter(call)
        interpreter.minds_checks = True
        try:
            with internals.unobserved():
                interpreter.run(call.program, call.arguments, call.place)
        except CheckFailed as failure:  # It may have refused a NaN or Inf.
            check = Ran(ops.signature("Assert", {}, 1), failure.args, (), call.place)
            self._write(call, [*interpreter.tape, check])
            log = self._recorder.log
            self._recorder.op_raised(call.stack, raised.tested_by(log, len(log.sites) - 1))
        except Exception as error:
            self._write(call, [item for item in interpreter.tape if isinstance(item, Ran)])
            return interpreter.latest if isinstance(error, tf.errors.OpError) else None
        return None

    def open_last(self) -> None:
        """So that the last step can be inspected."""
        if self._last_closed is None:
            return
        (serial, call), log = self._last_closed, self._recorder.log
        is_wanted = self._listener.wants_every_op(0, unasked_too=_is_cheap(call))
        if serial != log.serial or not is_wanted:
            return
        opened = self._opener.open(call, is_told=False, is_due=False)
        if opened is None or not opened.is_alike(is_needed=False):
            return
        now = [(variable, variable.tensor, self._scribe.find(variable)) for variable in call.old]
        for variable, value in call.read.items():
            self._variables.write(variable, call.old[variable], value, variable.written_at)
        for item in opened.tape:
            if isinstance(item, Ran):
                self._transcriber.write(item)
            elif item.moment in (Moment.BACKWARD_ENDS, Moment.UPDATE_BEGINS):
                gradients = self._training.gradients_in(item, call.stack)
                log.named.update({f"{x.name}.grad": value for x, value in gradients.items()})
        for variable, tensor, held in now:
            if held is not None:
                self._variables.write(variable, tensor, held, variable.written_at)

    def _begin(self, call: Call, *, is_model: bool) -> None:
        """This may begin a new block."""
        for variable, tensor in call.old.items():
            self._variables.refresh(variable, tensor)
        self._scribe.before_op(call.stack)
        if passes := call.passes():
            self._training.expect(passes[0], call.stack, has_pass=True)
        elif is_model:
            is_taped = call.place.is_taped
            self._recorder.model_call_begins(call.stack, has_gradient=is_taped, is_whole=True)
        self._regions.inputs_of(call)
        call.sights = [look(x) if has_numbers(x) else None for x in call.results]
        for variable, tensor in call.new.items():
            if tensor is not None and (sight := self._variables.change_in(variable, tensor)):
                call.changes[variable] = sight

    def _is_needed(self, call: Call, *, trains: bool) -> bool:
        """Whether a NaN or Inf may be about to do harm."""
        lessons, pattern = call.program.lessons, call.pattern
        if not any(pattern):
            lessons.harmless.clear()
            return call.has_lowered_a_scale
        lessons.harmless[pattern] += 1
        exposed = (*lessons.loss_at, *lessons.gradient_at.values()) if trains else ()
        is_exposed = any(pattern[at] for at in exposed)
        is_lasting = lessons.harmless[pattern] > _PATIENCE and not is_exposed
        return not is_lasting or bool(call.spoiled) or call.has_lowered_a_scale

    def _is_asked_for(self, call: Call) -> bool:
        step, wants = self._recorder.steps.number, self._listener.wants_every_op
        turns = range(max((count for _, count in call.updates()), default=1))
        return call.program.hides_steps or any(wants(step + n, unasked_too=False) for n in turns)

    def _is_worth_a_look(self, call: Call, *, trains: bool) -> bool:
        """For the findings, or to learn which of its results are losses and gradients."""
        lessons, place = call.program.lessons, call.place
        is_part = trains or place.is_taped or place.stage is not Stage.FORWARD
        is_first, lessons.is_new = lessons.is_new, False
        # An evaluation will follow, after which it is too late for `open_last`.
        step = 0 if trains and self._training.is_last_step else self._recorder.steps.number
        return (trains and is_first) or (
            is_part
            and not lessons.redraws
            and _is_cheap(call)
            and self._listener.wants_every_op(step, unasked_too=True)
        )

    def _as_ops(self, call: Call, opened: Opened) -> None:
        """Its results are the program's own, which may differ from the ops' in their last bits."""
        transcriber = self._transcriber
        transcriber.actual = {id(made): real for made, real in opened.pairs}
        try:
            self._write(call, opened.tape, opened.results)
        finally:
            transcriber.actual = {}
        for made, real in zip(opened.results, call.results, strict=True):
            if has_numbers(real) and (value := self._scribe.find(made)) is not None:
                self._scribe.bind(real, value)
        self._regions.learn_loss_sites(call)
        for variable, tensor in call.new.items():  # An op that was not run again may write one.
            self._variables.refresh(variable, tensor)

    def _write(self, call: Call, tape: Sequence[Ran | Mark], results: Sequence[Any] = ()) -> None:
        training, beginnings = self._training, _beginnings(tape)
        for at, item in enumerate(tape):
            if at in beginnings:
                training.expect(beginnings[at], call.stack, has_pass=True)
            if isinstance(item, Mark):
                training.on_mark(item, call.stack)
            else:
                self._transcriber.write(item)
                self._log_fetches(call, results, item.outputs)
                training.after_op(item, call.stack)

    def _log_fetches(self, call: Call, results: Sequence[Any], made: Sequence[Any]) -> None:
        """Each as soon as it is made, since harm may end the log before the call ends."""
        for name, result in zip(call.fetches, results, strict=False):
            if any(result is each for each in made) and (value := self._scribe.find(result)):
                regions.log_fetch(self._scribe, call.place.stack, name, value)


def _beginnings(tape: Sequence[Ran | Mark]) -> dict[int, list[Variable]]:
    """Where each forward pass begins that follows an update, and the weights that it is for."""
    found: dict[int, list[Variable]] = {}
    start = 0
    for at, item in enumerate(tape):
        if isinstance(item, Ran):
            if item.written and any(getattr(x, "kind", None) == "weight" for x in item.inputs):
                start = at + 1
        elif item.moment in (Moment.UPDATE_ENDS, Moment.SCALER_ENDS):
            start = at + 1
        elif item.moment is Moment.BACKWARD_BEGINS and (
            weights := [x for x in item.variables if isinstance(x, Variable)]
        ):
            found.setdefault(start, weights)
    return found


def _is_cheap(call: Call) -> bool:
    return all(is_on_cpu(x) for x in call.old.values() if x is not None)
