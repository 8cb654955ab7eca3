"""Tells the recorder of backward passes and updates, which it finds in the calls."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

import jax

from tdbg.capture.arrays import Sight
from tdbg.capture.judge import Hit, Loss
from tdbg.capture.log import Value
from tdbg.capture.scribe import Scribe
from tdbg.capture.steps import Event, Update
from tdbg.capture.weak import WeakValues
from tdbg.frameworks.jax import guards
from tdbg.frameworks.jax.calls import Call, Calls
from tdbg.frameworks.jax.lasting import Held, Lasting
from tdbg.frameworks.jax.roles import gradient_behind, losses_in, masks_by_product
from tdbg.frameworks.jax.sights import look, on_host
from tdbg.model.conduct import Holder, Turn, Weight
from tdbg.model.location import Stack
from tdbg.model.op import Stage
from tdbg.model.outcome import HarmKind

_MOST_GROUPS = 8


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
    def __init__(self, scribe: Scribe, calls: Calls) -> None:
        self._scribe, self._recorder, self._calls = scribe, scribe.recorder, calls
        self.lasting = Lasting(calls)
        self._pass: _Pass | None = None
        self._last_model = 0
        self._groups: list[Set[int]] = []  # of the weights that are updated together
        self._from_gradients: WeakValues[int, Any] = WeakValues()

    def has_optimizer(self, apart_from: Set[int]) -> bool:
        return not apart_from or any(map(apart_from.isdisjoint, self._groups))

    def gradients(self) -> Mapping[str, Value]:
        last = self._pass
        return last.gradients if last and last.serial == self._recorder.log.serial else {}

    def before(self, call: Call) -> None:
        """Finds its roles. This may begin a new block."""
        arguments, nothing = call.arguments, frozenset[int]()
        call.roles = roles = call.program.roles(nothing, nothing)
        if roles.has_backward:
            paths = call.program.names(arguments)
            trained = sorted({*roles.weights.values(), *roles.gradients.values()})
            names = self.begin_pass({paths[at]: arguments[at] for at in trained}, call.stack)
            call.weight_names = dict(zip(trained, names, strict=False))
            return
        derived = self._from_gradients
        if gradients := frozenset(at for at, x in enumerate(arguments) if id(x) in derived):
            call.weight_names = self.lasting.weights_among(arguments)
            call.roles = call.program.roles(gradients, frozenset(call.weight_names))
        self._scribe.before_op(call.stack)

    def begin_pass(self, weights: dict[str, Any], stack: Stack) -> list[str]:
        """Gives the names that the weights go by."""
        recorder = self._recorder
        weights = self.lasting.renamed(weights, stack)
        if self._pass is not None and self._pass.doubted is not None:
            self.settle_doubt(is_kept=any(look(x).is_nonfinite for x in weights.values()))
        self._catch_unseen_update(weights)
        model = self.lasting.model_of(weights)
        group = _group(weights)
        self._groups = [group, *filter(group.isdisjoint, self._groups[:_MOST_GROUPS])]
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

    def is_at_risk(self, call: Call, sights: list[Sight]) -> bool:
        """Whether a result that can do harm has turned non-finite."""
        roles, bad = call.roles, {out for out, sight in enumerate(sights) if sight.is_nonfinite}
        if not bad:
            return False
        if _is_whole_run(call):
            return not bad.isdisjoint([*roles.losses, *roles.from_gradients])
        lasting = roles.weights | roles.state | self._buffers(call)
        turned = (at for out, at in lasting.items() if out in bad)
        return not bad.isdisjoint([*roles.losses, *roles.gradients]) or any(
            (old := call.inputs[at]) is None or not old.is_nonfinite for at in turned
        )

    def settle_doubt(self, *, is_kept: bool | None = None) -> None:
        """At the program's end, nothing but its source says whether it kept the last update."""
        if (last := self._pass) is not None and last.doubted is not None:
            (new, stack), last.doubted = last.doubted, None
            if guards.replaces_its_arguments(stack) if is_kept is None else is_kept:
                self.lasting.hold(new)
                self._judge(last, new, stack, is_bad=True)

    def after(self, call: Call, *, is_at_risk: bool) -> None:
        roles, recorder = call.roles, self._recorder
        if roles.has_backward:
            losses = [call.values[slot] for slot in losses_in(call.opened)] if call.opened else []
            if call.opened and not is_at_risk and any(loss.is_nonfinite for loss in losses):
                # No result shows it. It may be a line search's trial, or not be so when compiled.
                is_real = len(losses) == 1 and not masks_by_product(call.opened)
                losses = [loss for loss in losses if is_real or not loss.is_nonfinite]
            losses = losses or [call.outputs[out] for out in roles.losses[:1]]
            self.end_pass(losses, self.gradients_of(call), call.first_node)
            conduct, site = recorder.timeline.conduct, self._calls.site_of(call)
            conduct.is_light |= call.opened is None
            conduct.loss_sites.update((loss.position, site) for loss in losses)
        elif not roles.from_gradients and not roles.tests_for_nan:
            return
        derived = roles.from_gradients.difference(roles.weights, roles.state)
        self.note_gradients(call.results[out] for out in derived)
        new = [*self._others_of(call, "state", roles.state)]
        if roles.has_backward:
            new += self._others_of(call, "buffer", self._buffers(call))
            call.program.last_outputs = [recorder.log.memories[v.buffer] for v in call.outputs]
        for out, at in roles.weights.items():
            new += [("weight", call.weight_names[at], call.results[out])] * (
                at in call.weight_names
            )
        if self._pass is not None:
            self._pass.is_tested |= roles.tests_for_nan or (is_at_risk and _changes_nothing(call))
        if is_at_risk and _is_whole_run(call):
            self._stop_at_result(call)
        counter = call.program.micro_batches
        is_accumulating = counter is not None and bool(on_host(call.results[counter]).any())
        if roles.weights and self._pass is not None and (is_at_risk or not is_accumulating):
            is_bad = any(call.outputs[out].is_suspect for out in roles.weights)
            self._apply(self._pass, new, call.stack, is_bad=is_bad)
        else:
            self.lasting.hold(new)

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

    @staticmethod
    def gradients_of(call: Call) -> dict[str, Value]:
        found = {at: call.outputs[out] for out, at in call.roles.gradients.items()}
        for out, at in call.roles.weights.items() if call.opened else ():
            if call.opened and (slot := gradient_behind(call.opened.outputs[out])) is not None:
                found[at] = call.values[slot]
        return {f"{name}.grad": found[at] for at, name in call.weight_names.items() if at in found}

    def _others_of(self, call: Call, kind: HarmKind, pairs: dict[int, int]) -> list[Held]:
        """Tells the recorder what they were, and gives what they are now."""
        paths = call.program.names(call.arguments) if pairs else []
        names = {at: self.lasting.name_of(call.arguments[at]) or paths[at] for at in pairs.values()}
        self._recorder.see([(kind, names[at], old) for at in names if (old := call.inputs[at])])
        self._recorder.buffers.update(names.values())  # State is not named after its weight.
        return [(kind, names[at], call.results[out]) for out, at in pairs.items()]

    def _buffers(self, call: Call) -> dict[int, int]:
        """What it gave the last time, and has been given back."""
        memories, last = self._recorder.log.memories, call.program.last_outputs
        return {
            out: at
            for out, at in (call.roles.carried.items() if last else ())
            if (value := call.inputs[at]) and memories[value.buffer] is last[out]
        }

    def _stop_at_result(self, call: Call) -> None:
        for out in sorted(call.roles.from_gradients):
            if (value := call.outputs[out]).is_suspect and value.layout.shape:
                name = call.program.name_of_result(out)
                self._recorder.stop_at(
                    Hit("weight", name, self._recorder.log.ref(value), call.stack)
                )

    def _apply(self, last: _Pass, new: Sequence[Held], stack: Stack, *, is_bad: bool) -> None:
        """The new weights exist already, but the program does not have them yet."""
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


def _changes_nothing(call: Call) -> bool:
    """As when a comparison with NaN has chosen the old weights."""
    pairs = [(call.outputs[out], call.inputs[at]) for out, at in call.roles.weights.items()]
    return bool(pairs) and all(old is not None and new.row == old.row for new, old in pairs)


def _is_whole_run(call: Call) -> bool:
    """It makes its own weights, and trains them in a loop."""
    roles = call.roles
    return roles.has_backward and call.program.has_loop and not (roles.weights or roles.gradients)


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
