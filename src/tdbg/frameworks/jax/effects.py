"""What a call does to the training, by the roles of its arguments and results."""

from __future__ import annotations

from typing import Any

import jax

from tdbg.capture.arrays import Sight
from tdbg.capture.judge import Hit
from tdbg.capture.log import Value
from tdbg.capture.scribe import Scribe
from tdbg.capture.weak import WeakValues
from tdbg.frameworks.jax.calls import Call, Calls
from tdbg.frameworks.jax.lasting import Held
from tdbg.frameworks.jax.roles import gradient_behind, losses_in, masks_by_product
from tdbg.frameworks.jax.sights import on_host
from tdbg.frameworks.jax.training import Training
from tdbg.model.outcome import HarmKind


class Effects:
    def __init__(self, scribe: Scribe, calls: Calls, training: Training) -> None:
        self._scribe, self._recorder, self._calls = scribe, scribe.recorder, calls
        self._training, self._lasting = training, training.lasting
        self._carried: WeakValues[tuple[int, int], Any] = WeakValues()  # by `id` and position

    def before(self, call: Call) -> None:
        """Finds its roles. This may begin a new block."""
        arguments, nothing = call.arguments, frozenset[int]()
        call.roles = roles = call.program.roles(nothing, nothing)
        if roles.has_backward:
            paths = call.program.names(arguments)
            trained = sorted({*roles.weights.values(), *roles.gradients.values()})
            weights = {paths[at]: arguments[at] for at in trained}
            names = self._training.begin_pass(weights, call.stack)
            call.weight_names = dict(zip(trained, names, strict=False))
            return
        if gradients := self._training.gradients_among(arguments):
            call.weight_names = self._lasting.weights_among(arguments)
            call.roles = call.program.roles(gradients, frozenset(call.weight_names))
        self._scribe.before_op(call.stack)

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

    def after(self, call: Call, *, is_at_risk: bool) -> None:
        roles, recorder = call.roles, self._recorder
        if roles.has_backward:
            losses = [call.values[slot] for slot in losses_in(call.opened)] if call.opened else []
            if call.opened and not is_at_risk and any(loss.is_nonfinite for loss in losses):
                # No result shows it. It may be a line search's trial, or not be so when compiled.
                is_real = len(losses) == 1 and not masks_by_product(call.opened)
                losses = [loss for loss in losses if is_real or not loss.is_nonfinite]
            losses = losses or [call.outputs[out] for out in roles.losses[:1]]
            self._training.end_pass(losses, self.gradients_of(call), call.first_node)
            conduct, site = recorder.timeline.conduct, self._calls.site_of(call)
            conduct.is_light |= call.opened is None
            conduct.loss_sites.update((loss.position, site) for loss in losses)
        elif not roles.from_gradients and not roles.tests_for_nan:
            return
        derived = roles.from_gradients.difference(roles.weights, roles.state)
        self._training.note_gradients(call.results[out] for out in derived)
        new = [*self._others_of(call, "state", roles.state)]
        if roles.has_backward:
            new += self._others_of(call, "buffer", self._buffers(call))
            carried = ((call.results[out], out) for out in roles.carried)
            self._carried.update(
                {(id(x), out): x for x, out in carried if isinstance(x, jax.Array)}
            )
        named = ((call.weight_names.get(at), out) for out, at in roles.weights.items())
        new += [("weight", name, call.results[out]) for name, out in named if name]
        if roles.tests_for_nan or (is_at_risk and _changes_nothing(call)):
            self._training.note_test()
        if is_at_risk and _is_whole_run(call):
            self._stop_at_result(call)
        counter = call.program.micro_batches
        is_accumulating = counter is not None and bool(on_host(call.results[counter]).any())
        if roles.weights and (is_at_risk or not is_accumulating):
            is_bad = any(call.outputs[out].is_suspect for out in roles.weights)
            self._training.update(new, call.stack, is_bad=is_bad)
        else:
            self._lasting.hold(new)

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
        name_of = self._lasting.name_of
        names = {at: name_of(call.arguments[at]) or paths[at] for at in pairs.values()}
        self._recorder.see([(kind, names[at], old) for at in names if (old := call.inputs[at])])
        self._recorder.buffers.update(names.values())  # State is not named after its weight.
        return [(kind, names[at], call.results[out]) for out, at in pairs.items()]

    def _buffers(self, call: Call) -> dict[int, int]:
        """What an earlier call gave, perhaps for other shapes, and this one is given back."""
        pairs = call.roles.carried.items()
        return {out: at for out, at in pairs if (id(call.arguments[at]), out) in self._carried}

    def _stop_at_result(self, call: Call) -> None:
        for out in sorted(call.roles.from_gradients):
            if (value := call.outputs[out]).is_suspect and value.layout.shape:
                name = call.program.name_of_result(out)
                self._recorder.stop_at(
                    Hit("weight", name, self._recorder.log.ref(value), call.stack)
                )


def _changes_nothing(call: Call) -> bool:
    """As when a comparison with NaN has chosen the old weights."""
    pairs = [(call.outputs[out], call.inputs[at]) for out, at in call.roles.weights.items()]
    return bool(pairs) and all(old is not None and new.row == old.row for new, old in pairs)


def _is_whole_run(call: Call) -> bool:
    """It makes its own weights, and trains them in a loop."""
    roles = call.roles
    return roles.has_backward and call.program.has_loop and not (roles.weights or roles.gradients)
