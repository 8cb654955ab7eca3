"""Tells the recorder of backward passes, and has the updates that follow them judged."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

import jax

from tdbg.capture.judge import Hit, Loss
from tdbg.capture.log import Value
from tdbg.capture.scribe import Scribe
from tdbg.capture.steps import Event, Update
from tdbg.capture.weak import WeakValues
from tdbg.frameworks.jax import guards
from tdbg.frameworks.jax.lasting import Held, Lasting
from tdbg.frameworks.jax.sights import look
from tdbg.frameworks.weight_groups import WeightGroups
from tdbg.model.conduct import Holder, Turn, Weight
from tdbg.model.location import Stack
from tdbg.model.op import Stage


@dataclass
class _Pass:
    """The latest backward pass."""

    stack: Stack
    serial: int
    weights: dict[str, Value]
    gradients: dict[str, Value] = field(default_factory=dict)
    is_tested: bool = False  # The program looks for NaN in what it gave.
    update: Update | None = None  # An eager one takes many calls.
    doubted: tuple[Sequence[Held], Stack] | None = None  # a bad update, which may be thrown away
    model: int = 0  # It rises when training starts afresh.

    @property
    def group(self) -> frozenset[int]:
        return _group(self.weights)

    @property
    def holder(self) -> int:
        return min(self.group) + self.model


class Training:
    def __init__(self, scribe: Scribe, lasting: Lasting) -> None:
        self._scribe, self._recorder, self.lasting = scribe, scribe.recorder, lasting
        self._pass: _Pass | None = None
        self._last_model = 0
        self._groups = WeightGroups()
        self._from_gradients: WeakValues[int, Any] = WeakValues()

    def has_optimizer(self, apart_from: Set[int]) -> bool:
        return not apart_from or self._groups.has_one_apart_from(apart_from)

    def gradients(self) -> Mapping[str, Value]:
        last = self._pass
        return last.gradients if last and last.serial == self._recorder.log.serial else {}

    def begin_pass(self, weights: dict[str, Any], stack: Stack) -> list[str]:
        """Gives the names that the weights go by."""
        recorder = self._recorder
        weights = self.lasting.renamed(weights, stack)
        if self._pass is not None and self._pass.doubted is not None:
            self.settle_doubt(is_kept=any(look(x).is_nonfinite for x in weights.values()))
        self._catch_unseen_update(weights)
        model = self.lasting.model_of(weights)
        self._groups.note(group := _group(weights))
        self._scribe.before_op(stack)
        recorder.before(stack, Event.UPDATE, Update(group, stack))
        recorder.backward_begins(stack, is_sure=True)
        seen = [self.lasting.read(("weight", name, x), stack) for name, x in weights.items()]
        recorder.see(seen)
        self._pass = _Pass(stack, recorder.log.serial, {name: value for _, name, value in seen})
        self._pass.model = model
        recorder.timeline.history.update(self._pass.weights)
        self._from_gradients.clear()
        return list(weights)

    def settle_doubt(self, *, is_kept: bool | None = None) -> None:
        """At the program's end, nothing but its source says whether it kept the last update."""
        if (last := self._pass) is not None and last.doubted is not None:
            (new, stack), last.doubted = last.doubted, None
            if guards.replaces_its_arguments(stack) if is_kept is None else is_kept:
                self.lasting.hold(new)
                self._judge(last, new, stack, is_bad=True)

    def end_pass(self, losses: list[Value], gradients: dict[str, Value], first_node: int) -> None:
        recorder, log, last = self._recorder, self._recorder.log, self._pass
        assert last is not None
        nodes = range(first_node, len(log.sites))
        if log.first_backward is None or log.first_backward <= first_node:
            backward = (node for node in nodes if log.stages[node] == Stage.BACKWARD)
            log.first_backward = next(backward, len(log.sites))
        recorder.backward_ended([Loss(v, log.serial, last.stack, nodes, True) for v in losses])
        last.serial, last.gradients = log.serial, gradients
        log.named.update(gradients)
        timeline, is_new = recorder.timeline, last.model > self._last_model
        self._last_model = max(self._last_model, last.model)
        if is_new or (gradients and timeline.wants_census(timeline.step)):
            timeline.conduct.weights.update(_census(last))

    def note_gradients(self, tensors: Iterable[Any]) -> None:
        """These stem from the last backward pass."""
        self._from_gradients.update({id(x): x for x in tensors if isinstance(x, jax.Array)})

    def gradients_among(self, tensors: Sequence[Any]) -> frozenset[int]:
        """The positions of those that were noted."""
        return frozenset(at for at, x in enumerate(tensors) if id(x) in self._from_gradients)

    def note_test(self) -> None:
        """The program looks for NaN in what the last pass gave."""
        if self._pass is not None:
            self._pass.is_tested = True

    def update(self, new: Sequence[Held], stack: Stack, *, is_bad: bool) -> None:
        """The new weights exist already, but the program does not have them yet."""
        if (last := self._pass) is None:
            self.lasting.hold(new)
            return
        losses = self._recorder.log.losses[-1:]
        is_doubtful = is_bad or (not last.is_tested and any(v.is_nonfinite for v in losses))
        if last.doubted is not None or (is_doubtful and guards.is_tested_afterwards(stack)):
            last.doubted = [*(last.doubted[0] if last.doubted else ()), *new], stack
            return
        self._recorder.judging.withholds_update = True
        try:
            self._judge(last, new, stack, is_bad=is_bad)
        finally:
            self._recorder.judging.withholds_update = False

    def _judge(self, last: _Pass, new: Sequence[Held], stack: Stack, *, is_bad: bool) -> None:
        recorder, gradients, is_first = self._recorder, self.gradients(), last.update is None
        update = last.update = last.update or Update(last.group, stack)
        if is_first:
            recorder.update_begins(update)
        if is_first and gradients:
            turn = Turn(stack, gradients, last.holder, may_be_skipped=last.is_tested)
            recorder.timeline.conduct.turns.append(turn)
        bad_losses = [loss for loss in recorder.log.losses[-1:] if loss.is_nonfinite]
        if is_bad or (is_first and not (last.is_tested and bad_losses)):
            recorder.judge_update(stack, gradients, is_excused=not is_bad)
            for loss in () if gradients else bad_losses:  # of a call that is not opened
                recorder.stop_at(Hit("loss", "", recorder.log.ref(loss), last.stack))
        self.lasting.hold(new)
        if is_first or is_bad:
            recorder.update_ended(update)

    def _catch_unseen_update(self, weights: dict[str, Any]) -> None:
        """NumPy or SciPy may have made these weights from the last gradients."""
        last = self._pass
        if last is None or last.update is not None or weights.keys() != last.weights.keys():
            return
        if all(isinstance(x, jax.Array) and self.lasting.name_of(x) for x in weights.values()):
            return
        sights = {name: look(tensor) for name, tensor in weights.items()}
        if any(sight.row != last.weights[name].row for name, sight in sights.items()):
            is_bad = any(sight.is_nonfinite for sight in sights.values())
            last.is_tested = True  # A line search goes on from an earlier point than a bad one.
            self._judge(last, [], last.stack, is_bad=is_bad)


def _group(names: Iterable[str]) -> frozenset[int]:
    return frozenset(map(hash, names)) or frozenset({0})


def _census(last: _Pass) -> dict[str, Weight]:
    holder = Holder(last.holder, "update", None, last.stack)
    return {
        name: Weight(
            name,
            hash(name) + last.model,
            holder.key,
            value,
            is_trainable=True,
            has_gradient=not last.gradients or f"{name}.grad" in last.gradients,
            is_in_evaluation_mode=False,
            is_loaded=False,
            written_at=(),
            holder=holder,
        )
        for name, value in last.weights.items()
    }
