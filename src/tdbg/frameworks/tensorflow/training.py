"""Tells the recorder of backward passes and updates."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

from tdbg.capture.judge import Loss
from tdbg.capture.log import Value
from tdbg.capture.scribe import Scribe
from tdbg.capture.steps import Event, Update
from tdbg.capture.weak import WeakValues
from tdbg.frameworks.tensorflow.events import Mark, Moment, Optimizer, Place, Ran
from tdbg.frameworks.tensorflow.sights import on_host
from tdbg.frameworks.tensorflow.transcripts import Transcriber
from tdbg.frameworks.tensorflow.variables import Variable, Variables
from tdbg.frameworks.weight_groups import WeightGroups
from tdbg.model.conduct import Holder, Turn, Weight
from tdbg.model.location import Stack
from tdbg.model.op import Stage


@dataclass
class _Pass:
    serial: int
    first_node: int
    sources: list[Variable]
    losses: list[Value] = field(default_factory=list)
    gradients: dict[Variable, Value] = field(default_factory=dict)


class Training:
    def __init__(self, scribe: Scribe, variables: Variables, transcriber: Transcriber) -> None:
        self._recorder, self._variables, self._transcriber = scribe.recorder, variables, transcriber
        self.has_made_optimizer = False
        self.is_last_step = False  # as far as Keras's `fit` can tell
        self.idle_optimizers: WeakValues[int, Any] = WeakValues()
        self._has_stepped = False
        self._pass = _Pass(-1, 0, [])
        self._waiting: dict[Variable, _Pass] = {}  # those that have a gradient and no update yet
        self._groups = WeightGroups()
        self._update: Update | None = None

    def has_optimizer(self, apart_from: Set[int]) -> bool:
        if not apart_from or self.idle_optimizers or self._groups.has_one_apart_from(apart_from):
            return True
        return not (self.has_made_optimizer or self._recorder.steps.number)  # too early to tell

    def gradients(self) -> Mapping[str, Value]:
        return self._named(self._pass)

    def expect(self, variables: Iterable[Any], stack: Stack, *, has_pass: bool) -> None:
        """Work begins that leads to an update of these. If they have had one, so does a step."""
        if weights := frozenset(each.key for each in variables if isinstance(each, Variable)):
            self._groups.note(weights)
            self._recorder.before(stack, Event.UPDATE, Update(weights, stack))
            if has_pass:
                self._recorder.before(stack, Event.BACKWARD)

    def on_mark(self, mark: Mark, stack: Stack) -> None:
        if mark.moment is Moment.BACKWARD_BEGINS:
            self.begin_pass(mark.variables, stack)
        elif mark.moment is Moment.BACKWARD_ENDS:
            losses = [self._value(loss, stack) for loss in mark.losses if loss is not None]
            self.end_pass(losses, self.gradients_in(mark, stack), mark.stack or stack)
        elif mark.moment is Moment.UPDATE_BEGINS:
            self.begin_update(mark, stack)
        elif mark.moment is Moment.UPDATE_ENDS:
            self.end_update()
        elif any(value.is_nonfinite for value in self.gradients_in(mark, stack).values()):
            self.begin_update(mark._replace(factor=None), stack, is_skipped=True)
            self.end_update()

    def after_op(self, ran: Ran, stack: Stack) -> None:
        if ran.written and ran.place.stage is not Stage.OPTIMIZER:
            self.after_writes([x for x in ran.inputs if isinstance(x, Variable)], stack)

    def after_writes(self, variables: Sequence[Variable], stack: Stack) -> None:
        """By no optimizer. Beside one, a weight that it holds is only being nudged or clipped."""
        for variable in variables:
            is_own = self.has_made_optimizer and (variable.holder or not self._has_stepped)
            if variable in self._waiting and not is_own:
                self._update_by_hand(self._waiting[variable], stack)

    def begin_pass(self, sources: Sequence[Any], stack: Stack) -> None:
        recorder, weights = self._recorder, [x for x in sources if isinstance(x, Variable)]
        recorder.backward_begins(stack, is_sure=bool(weights))
        if weights:
            self._transcriber.expects_seed = True
            self._pass = _Pass(recorder.log.serial, len(recorder.log.sites), weights)

    def end_pass(
        self,
        losses: list[Value],
        gradients: dict[Variable, Value] | None,
        stack: Stack,
    ) -> None:
        """`gradients` is None for a pass whose tensors were not seen."""
        recorder, last = self._recorder, self._pass
        log = recorder.log
        if gradients == {} or last.serial != log.serial or last.losses:
            return
        last.losses, last.gradients = losses, gradients or {}
        nodes = range(last.first_node, len(log.sites))
        recorder.backward_ended([Loss(loss, log.serial, stack, nodes, True) for loss in losses])
        for variable in last.sources:
            if variable.kind == "weight" or variable in last.gradients:
                variable.kind = "weight"
                value = self._variables.read(variable, stack)
                recorder.timeline.history.setdefault(
                    variable.name, log.named.get(variable.name, value)
                )
        self._waiting = {each: its for each, its in self._waiting.items() if not each.is_gone}
        self._waiting.update(dict.fromkeys(gradients or last.sources, last))
        log.named.update(self._named(last))

    def begin_update(self, mark: Mark, stack: Stack, *, is_skipped: bool = False) -> None:
        recorder, optimizer = self._recorder, mark.optimizer
        assert optimizer is not None
        self._has_stepped = True
        self.idle_optimizers.pop(optimizer.key, None)
        weights = [each for each in mark.variables if isinstance(each, Variable)]
        self._begin(weights, stack)
        stack = mark.stack or stack
        rate = _number(mark.factor)
        if rate is not None:
            recorder.note_learning_rate(rate)
        self._hold(weights, optimizer, rate)
        given = self.gradients_in(mark, stack)
        gradients = {f"{each.name}.grad": value for each, value in given.items()}
        if gradients:
            turn = Turn(stack, gradients, optimizer.key, rate, is_skipped, is_skipped)
            recorder.timeline.conduct.turns.append(turn)
            self._take_census(given, stack)
        is_bad = any(value.is_nonfinite for value in gradients.values())
        is_dropped = not is_bad and self._is_tested(self._pass)
        recorder.judge_update(stack, {} if is_dropped else gradients, is_excused=is_skipped)

    def end_update(self) -> None:
        if (update := self._update) is not None:
            self._update = None
            self._recorder.update_ended(update)

    def gradients_in(self, mark: Mark, stack: Stack) -> dict[Variable, Value]:
        found = {}
        for variable, gradient in zip(mark.variables, mark.gradients, strict=False):
            if isinstance(variable, Variable) and gradient is not None:
                self._variables.read(variable, stack)
                found[variable] = self._value(gradient, stack)
        return found

    def _update_by_hand(self, last: _Pass, stack: Stack) -> None:
        """The program may have cleaned the gradients, so they are judged by what they did."""
        recorder, gradients = self._recorder, self._named(last)
        self._begin([each for each, its in self._waiting.items() if its is last], stack)
        if gradients and last.serial == recorder.log.serial:
            recorder.timeline.conduct.turns.append(Turn(stack, gradients))
            self._take_census(last.gradients, stack)
            recorder.judge_update(
                stack, {} if self._is_tested(last) else gradients, is_excused=True
            )
        self.end_update()

    def _begin(self, weights: Sequence[Variable], stack: Stack) -> None:
        group = frozenset(each.key for each in weights) or frozenset({0})
        self._groups.note(group)
        for each in weights:
            self._waiting.pop(each, None)
        self._update = Update(group, stack)
        self._recorder.update_begins(self._update)

    def _hold(self, weights: Sequence[Variable], optimizer: Optimizer, rate: float | None) -> None:
        holder = Holder(optimizer.key, optimizer.name, rate, optimizer.made_at)
        for each in (*weights, *map(self._variables.of_handle, optimizer.held)):
            if each is not None:
                each.holder = holder

    def _take_census(self, gradients: Mapping[Variable, Value], stack: Stack) -> None:
        timeline, named = self._recorder.timeline, self._recorder.log.named
        if not timeline.wants_census(timeline.step):
            return
        for each in {*self._pass.sources, *gradients}:
            if each.kind == "weight" and each.name in named:
                timeline.conduct.weights[each.name] = Weight(
                    each.name,
                    each.key,
                    each.holder.key if each.holder else 0,
                    named[each.name],
                    is_trainable=True,
                    has_gradient=each in gradients or each in self._pass.gradients,
                    is_in_evaluation_mode=False,
                    is_loaded=any(
                        f.function.startswith(("load", "restore")) for f in each.written_at
                    ),
                    written_at=each.written_at,
                    holder=each.holder,
                )

    def _is_tested(self, last: _Pass) -> bool:
        """A graph often skips a batch by choosing gradients of 0 where its loss is not finite."""
        values = self._recorder.log.values
        return any(loss.is_nonfinite for loss in last.losses) and any(
            value in last.losses or (value.node >= last.first_node and value in values)
            for value in self._transcriber.tested
        )

    def _named(self, last: _Pass) -> dict[str, Value]:
        if last.serial != self._recorder.log.serial:
            return {}
        return {f"{each.name}.grad": value for each, value in last.gradients.items()}

    def _value(self, tensor: Any, stack: Stack) -> Value:
        return self._transcriber.read(tensor, Place(stack))


def _number(factor: Any) -> float | None:
    tensor = factor.tensor if isinstance(factor, Variable) else factor
    return None if tensor is None or tensor.shape.rank else float(on_host(tensor))
