"""Decides whether a call of a graph is opened, and logs its ops if so."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from tdbg.capture import raised
from tdbg.capture.log import ModelCall, Value
from tdbg.capture.recorder import Listener
from tdbg.capture.scribe import Scribe
from tdbg.errors import Harm
from tdbg.frameworks.tensorflow import internals, ops
from tdbg.frameworks.tensorflow.calls import Call
from tdbg.frameworks.tensorflow.events import Mark, Moment, Ran
from tdbg.frameworks.tensorflow.interpreter import (
    CheckFailed,
    Closed,
    Interpreter,
    Missing,
    TooLarge,
)
from tdbg.frameworks.tensorflow.places import Places
from tdbg.frameworks.tensorflow.regions import Regions
from tdbg.frameworks.tensorflow.sights import NAMES, is_on_cpu, look
from tdbg.frameworks.tensorflow.training import Training
from tdbg.frameworks.tensorflow.transcripts import Transcriber
from tdbg.frameworks.tensorflow.variables import Variable, Variables
from tdbg.model import families
from tdbg.model.op import INPUT, Stage, Trait
from tdbg.notices import say

_PATIENCE = 8  # calls in a row that give the same harmless NaN or Inf, before they stay closed


class _Opened(NamedTuple):
    """`pairs` has what the ops gave, each with what the real run did."""

    tape: list[Ran | Mark]
    results: list[Any]
    pairs: list[tuple[Any, Any]]
    spoiled: list[Any]  # what they gave for the variables that the real run spoiled
    has_redrawn: bool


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
        self._places, self._variables = places, variables
        self._transcriber, self._training = transcriber, training
        self._regions = Regions(scribe, variables, transcriber, training)
        self.failed: tuple[Exception, Call] | None = None  # the latest call, if it raised
        self._last_closed: tuple[int, Call] | None = None
        self._told: set[tuple[str, str]] = set()

    def log(self, call: Call, *, is_model: bool) -> None:
        """The whole call has run, but a program that is stopped must be as the report says."""
        try:
            with self._scribe.timing(call.lap):
                self._log(call, is_model=is_model)
        except Harm:
            call.rewind()
            raise

    def _log(self, call: Call, *, is_model: bool) -> None:
        recorder, program = self._recorder, call.program
        self.failed = None
        self._begin(call, is_model=is_model)
        first_node = len(recorder.log.sites)
        trains = bool(call.passes() or program.marks(Moment.UPDATE_BEGINS))
        is_needed = self._is_needed(call, trains=trains)
        is_due = is_needed or self._is_asked_for(call)
        is_wanted = is_due or self._is_worth_a_look(call, trains=trains)
        if is_needed:  # What kept an earlier call closed may not hold for this one.
            program.failure = ""
        opened = self._open(call, is_told=True, is_due=is_due) if is_wanted else None
        if opened is not None and _is_alike(opened, is_needed=is_needed):
            self._as_ops(call, opened)
        else:
            facts = {"failure": program.failure or None, "is_random": program.redraws}
            self._regions.log(call, facts if is_needed and any(call.pattern) else None)
            self._log_fetches(call, call.results, call.results)
        for variable, tensor in call.new.items():
            variable.tensor, variable.is_unchecked = tensor, opened is not None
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
        interpreter = self._interpreter(call)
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
        opened = self._open(call, is_told=False, is_due=False)
        if opened is None or not _is_alike(opened, is_needed=False):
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
        call.sights = [look(x) if _has_numbers(x) else None for x in call.results]
        for variable, tensor in call.new.items():
            if tensor is not None and (sight := self._variables.change_in(variable, tensor)):
                call.changes[variable] = sight

    def _is_needed(self, call: Call, *, trains: bool) -> bool:
        """Whether a NaN or Inf may be about to do harm."""
        harmless, pattern = call.program.harmless, call.pattern
        if not any(pattern):
            harmless.clear()
            return call.has_lowered_a_scale
        harmless[pattern] += 1
        program = call.program
        exposed = (*program.loss_at, *program.gradient_at.values()) if trains else ()
        is_exposed = any(pattern[at] for at in exposed)
        is_lasting = harmless[pattern] > _PATIENCE and not is_exposed
        return not is_lasting or bool(call.spoiled) or call.has_lowered_a_scale

    def _is_asked_for(self, call: Call) -> bool:
        step, wants = self._recorder.steps.number, self._listener.wants_every_op
        turns = range(max((count for _, count in call.updates()), default=1))
        return call.program.hides_steps or any(wants(step + n, unasked_too=False) for n in turns)

    def _is_worth_a_look(self, call: Call, *, trains: bool) -> bool:
        """For the findings, or to learn which of its results are losses and gradients."""
        program, place = call.program, call.place
        is_part = trains or place.is_taped or place.stage is not Stage.FORWARD
        is_first, program.is_new = program.is_new, False
        # An evaluation will follow, after which it is too late for `open_last`.
        step = 0 if trains and self._training.is_last_step else self._recorder.steps.number
        return (trains and is_first) or (
            is_part
            and not program.redraws
            and _is_cheap(call)
            and self._listener.wants_every_op(step, unasked_too=True)
        )

    def _interpreter(self, call: Call) -> Interpreter:
        most_ops = self._recorder.most_nodes
        return Interpreter(self._places, dict(call.old), call.taken, call.variable_of, most_ops)

    def _open(self, call: Call, *, is_told: bool, is_due: bool) -> _Opened | None:
        program, interpreter = call.program, self._interpreter(call)
        if program.failure:
            return None
        if not is_due:
            if program.is_too_large:
                return None
            interpreter.room = self._recorder.keeper.budget
        try:
            with internals.unobserved():
                results = interpreter.run(program, call.arguments, call.place)
            for at, result in enumerate(results):
                if isinstance(result, Variable) and call.sights[at] is not None:
                    results[at] = result = interpreter.read(result, call.place)
                if isinstance(result, Missing) and call.sights[at] is not None:
                    raise Closed(result.reason)
            for variable in () if interpreter.has_redrawn else call.changes:
                if variable.kind and interpreter.held[variable] is call.old[variable]:
                    if variable not in interpreter.passed_over:
                        return None  # By other rounding, the ops took another branch.
                    raise Closed(f"an op that cannot be run again writes {variable.label}")
        except TooLarge:
            program.is_too_large = True
            return None
        except Closed as reason:
            program.failure = str(reason)
        except Exception as error:  # Some ops exist only under XLA, or need more memory alone.
            text = str(error).partition("\n")[0]
            program.failure = f"its ops do not run one by one ({type(error).__name__}: {text})"
        else:
            program.redraws = interpreter.has_redrawn
            pairs = [*zip(results, call.results, strict=True)]
            pairs += [(interpreter.held[variable], call.new[variable]) for variable in call.changes]
            pairs = [pair for pair in pairs if all(map(_has_numbers, pair))]
            _learn(call, interpreter.tape, results)
            spoiled = [interpreter.held[variable] for variable in call.spoiled]
            return _Opened(interpreter.tape, results, pairs, spoiled, interpreter.has_redrawn)
        if is_told:
            self._tell_of(program.name, program.failure)
        return None

    def _tell_of(self, name: str, why_closed: str) -> None:
        if (name, why_closed) not in self._told:
            self._told.add((name, why_closed))
            say(f"{name} cannot be opened, as {why_closed}. Only its results are checked.")

    def _as_ops(self, call: Call, opened: _Opened) -> None:
        """Its results are the program's own, which may differ from the ops' in their last bits."""
        transcriber = self._transcriber
        transcriber.actual = {id(made): real for made, real in opened.pairs}
        try:
            self._write(call, opened.tape, opened.results)
        finally:
            transcriber.actual = {}
        for made, real in zip(opened.results, call.results, strict=True):
            if _has_numbers(real) and (value := self._scribe.find(made)) is not None:
                self._scribe.bind(real, value)
        self._regions.learn_loss_sites(call)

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
        scribe, place = self._scribe, call.place
        for name, result in zip(call.fetches, results, strict=False):
            if any(result is each for each in made) and (value := scribe.find(result)):
                site = scribe.site(
                    families.FETCH, place.stack, traits=Trait.IMPURE, parameters=("x",)
                )
                scribe.add(site, place.stage.value, (INPUT, {"name": name}), [value])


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


def _learn(call: Call, tape: Sequence[Ran | Mark], results: Sequence[Any]) -> None:
    """Which results are losses and gradients, for the calls that stay closed."""
    positions, program = {id(x): at for at, x in enumerate(results)}, call.program
    ends = [x for x in tape if isinstance(x, Mark) and x.moment is Moment.BACKWARD_ENDS]
    ends = [mark for mark in ends if any(isinstance(x, Variable) for x in mark.variables)]
    program.loss_at = [positions[id(x)] for mark in ends for x in mark.losses if id(x) in positions]
    program.gradient_at = {
        variable: positions[id(gradient)]
        for mark in ends
        for variable, gradient in zip(mark.variables, mark.gradients, strict=True)
        if isinstance(variable, Variable) and id(gradient) in positions
    }


def _is_alike(opened: _Opened, *, is_needed: bool) -> bool:
    """Other random numbers give other values, which are of use only if they show the same fault.

    A fused kernel may drop a NaN that its ops pass on, so a fault need not spread alike.
    """
    sights = [(look(made), look(real)) for made, real in opened.pairs]
    if any(made.layout.shape != real.layout.shape for made, real in sights):
        return False
    if any(look(made).is_nonfinite for made in filter(_has_numbers, opened.spoiled)):
        return True
    is_same = all(made.is_nonfinite == real.is_nonfinite for made, real in sights)
    return is_same and (is_needed or not opened.has_redrawn)


def _is_cheap(call: Call) -> bool:
    return all(is_on_cpu(x) for x in call.old.values() if x is not None)


def _has_numbers(tensor: Any) -> bool:
    return type(tensor) is internals.EagerTensor and tensor._datatype_enum() in NAMES
