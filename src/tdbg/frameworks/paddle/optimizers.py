"""Updates in dynamic mode, and the weights that optimizers hold."""

from __future__ import annotations

import gc
import itertools
from collections.abc import Callable, Set
from typing import Any

import paddle

from tdbg.capture.judge import Watched
from tdbg.capture.log import Value
from tdbg.capture.steps import Update
from tdbg.capture.weak import WeakValues
from tdbg.frameworks.paddle import internals, sights
from tdbg.frameworks.paddle.internals import tensors_in, thread
from tdbg.frameworks.paddle.layers import STATISTICS, Layers
from tdbg.frameworks.paddle.observer import Observer
from tdbg.model.conduct import Holder, Turn, Weight
from tdbg.model.location import Stack

Optimizer: Any = paddle.optimizer.Optimizer
_LOADERS = ("set_state_dict", "load_state_dict", "set_dict", "from_pretrained", "load")
_MOST_LOOSE = 10_000


class Optimizers:
    def __init__(self, observer: Observer, layers: Layers) -> None:
        self._tracker, self._recorder = observer.tracker, observer.recorder
        self._hooks, self._layers = observer.hooks, layers
        self._known: WeakValues[int, Any] = WeakValues()
        self._dormant: WeakValues[int, Any] = WeakValues()
        self._facts: dict[int, tuple[int, Stack]] = {}  # a number never used again, and its place
        self._numbers = itertools.count(1)
        self._loose_names: dict[int, str] = {}  # of weights that belong to no layer
        self._wrapped: set[type] = set()

    def install(self, *, look_for_existing: bool) -> None:
        waiting = [Optimizer]
        for kind in waiting:
            waiting += kind.__subclasses__()
            if kind.__module__.startswith(("paddle.optimizer", "paddle.incubate.optimizer")):
                self._wrap_class(kind)
        for thing in gc.get_objects() if look_for_existing else ():
            if Optimizer in type(thing).__mro__ and "_param_groups" in vars(thing):
                self._dormant[id(thing)] = thing

    def has_optimizer(self, apart_from: Set[int] = frozenset()) -> bool:
        if not apart_from:
            return bool(self._known)
        return any(apart_from.isdisjoint(map(id, _weights(o))) for o in self._known.values())

    def wake(self, weights: list[Any]) -> None:
        """Take up the optimizers from before the recording that hold any of these weights."""
        for optimizer in list(self._dormant.values()):
            if not set(map(id, weights)).isdisjoint(map(id, _weights(optimizer))):
                self._register(self._dormant.pop(id(optimizer)), ())

    def state(self, stack: Stack) -> list[Watched]:
        return [item for o in list(self._known.values()) for item in self._read(o, stack)]

    def name_of(self, weight: Any, stack: Stack = ()) -> str:
        loose = self._loose_names
        if name := self._layers.name_of(weight) or loose.get(id(weight)):
            return name
        if len(loose) > _MOST_LOOSE:  # A program may make new leaves in each step.
            loose.clear()
        name = self._layers.adopt_owner(weight, stack) or f"weight_{len(loose) + 1}"
        return loose.setdefault(id(weight), name)

    def read_weights(self, weights: list[Any], stack: Stack) -> list[Watched]:
        read = self._tracker.read
        return [("weight", self.name_of(w, stack), read(w, stack, is_weight=True)) for w in weights]

    def gradients(self, weights: list[Any], stack: Stack) -> dict[str, Value]:
        found = {}
        for weight in weights:
            entry = self._tracker.entry(weight)
            is_cleared = entry and entry.cell and entry.cell.is_cleared
            for gradient in () if weight.stop_gradient else tensors_in(weight._grad_ivar()):
                # Paddle clears a gradient by filling it with zeros.
                if not (is_cleared and sights.is_zero(sights.look(gradient))):
                    value = self._tracker.read(gradient, stack)
                    self._tracker.hold_gradient(weight, gradient, value)
                    found[f"{self.name_of(weight, stack)}.grad"] = value
        return found

    def take_census(self, leaves: list[Any]) -> None:
        """The state of every weight after a backward pass, for findings."""
        held, owned = {}, self._layers.weights()
        weights = {key: weight for key, (weight, _, _) in owned.items()}
        for optimizer in list(self._known.values()):
            key, made_at = self._facts[id(optimizer)]
            holder = Holder(key, type(optimizer).__name__, _rate(optimizer), made_at)
            for weight in _weights(optimizer):
                held[id(weight)], weights[id(weight)] = holder, weight
        # Beside an optimizer, a plain tensor that has a gradient is an input.
        weights |= {id(leaf): leaf for leaf in leaves if leaf.persistable or not held}
        counted, reached = self._recorder.timeline.conduct.weights, set(map(id, leaves))
        for key, weight in weights.items():
            name, entry = self.name_of(weight), self._tracker.entry(weight)
            if name.rpartition(".")[2] in STATISTICS:
                continue
            written_at = entry.memory.last_write if entry else ()
            counted[name] = Weight(
                name,
                key,
                owned[key][2] if key in owned else key,
                self._tracker.peek(weight),
                not weight.stop_gradient,
                key in reached or (name in counted and counted[name].has_gradient),
                key in owned and not owned[key][1].training,
                any(frame.function in _LOADERS for frame in written_at),
                written_at,
                held.get(key),
            )

    def _wrap_class(self, kind: type) -> None:
        if kind not in self._wrapped:
            self._wrapped.add(kind)
            if "__init__" in vars(kind):  # AdamW does not call that of its base class.
                self._hooks.wrap(kind, "__init__", self._construct)
            for name in {"step", "minimize"}.intersection(vars(kind)):
                self._hooks.wrap(kind, name, self._step)

    def _construct(self, construct: Any, optimizer: Any, *args: Any, **kwargs: Any) -> None:
        construct(optimizer, *args, **kwargs)
        self._hooks.safely(lambda: self._register(optimizer, self._recorder.stacks.here()))

    def _register(self, optimizer: Any, made_at: Stack) -> None:
        if not internals.is_dynamic():  # A static program shows by its ops whether it trains.
            return
        self._recorder.optimizer_made(made_at)
        self._known[id(optimizer)] = optimizer
        self._facts = {key: facts for key, facts in self._facts.items() if key in self._known}
        self._facts[id(optimizer)] = next(self._numbers), made_at
        for kind in type(optimizer).__mro__:
            if issubclass(kind, Optimizer):
                self._wrap_class(kind)

    def _step(self, step: Callable[..., Any], optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        is_nested = thread.stage == internals.OPTIMIZER
        if is_nested or thread.is_unobserved or not internals.is_dynamic():
            return step(optimizer, *args, **kwargs)
        safely = self._hooks.safely
        if (update := safely(self._announce, optimizer)) is None:
            return step(optimizer, *args, **kwargs)
        closure: Any = kwargs.get("closure", next(iter(args), None))

        def judged_closure() -> Any:
            loss = internals.in_stage(internals.FORWARD, closure)
            safely(self._judge, optimizer, update)
            return loss

        def judged_step() -> Any:
            if not callable(closure):
                safely(self._judge, optimizer, update)
            result = step(optimizer, *args, **kwargs)
            safely(self._recorder.update_ended, update)
            return result

        if callable(closure) and "closure" in kwargs:
            kwargs["closure"] = judged_closure
        elif callable(closure):
            args = judged_closure, *args[1:]
        return internals.in_stage(internals.OPTIMIZER, judged_step)

    def _announce(self, optimizer: Any) -> Update:
        if id(optimizer) not in self._known:
            self._register(optimizer, ())
        update = Update(frozenset(map(id, _weights(optimizer))), self._recorder.stacks.here())
        self._recorder.update_begins(update)
        return update

    def _judge(self, optimizer: Any, update: Update) -> None:
        recorder, stack, rate = self._recorder, update.stack, _rate(optimizer)
        recorder.see(state := self._read(optimizer, stack))
        if rate is not None:
            recorder.note_learning_rate(rate)
        gradients = self.gradients(_weights(optimizer), stack)
        # A loss scaler hands over its verdict, and the optimizer skips the update itself.
        has_scaler = vars(optimizer).get("_auxiliary_vars", {}).get("found_inf") is not None
        turn = Turn(stack, gradients, self._facts[id(optimizer)][0], rate, has_scaler)
        recorder.timeline.conduct.turns.append(turn)
        # Clipping by value may make them finite. If not, the weights will show it.
        is_clipped = isinstance(vars(optimizer).get("_grad_clip"), paddle.nn.ClipGradByValue)
        is_clipped = is_clipped and not any(v.summary.nan for v in gradients.values() if v.ready)
        recorder.judge_update(stack, gradients, is_excused=has_scaler or is_clipped)
        recorder.plan_copies(state)

    def _read(self, optimizer: Any, stack: Stack) -> list[Watched]:
        weights = [weight for weight in _weights(optimizer) if not weight.stop_gradient]
        state = self.read_weights(weights, stack)
        names = {weight.name: name for weight, (_, name, _) in zip(weights, state, strict=True)}
        for key, kept in vars(optimizer).get("_accumulators", {}).items():
            for owner, tensor in kept.items():
                if owner in names and isinstance(tensor, internals.Tensor):
                    value = self._tracker.read(tensor, stack, is_weight=True)
                    state.append(("state", f"{names[owner]}.{key}", value))
        return state


def _weights(optimizer: Any) -> list[Any]:
    groups = vars(optimizer).get("_param_groups") or vars(optimizer).get("_parameter_list") or ()
    return tensors_in([group["params"] if isinstance(group, dict) else group for group in groups])


def _rate(optimizer: Any) -> float | None:
    rate = vars(optimizer).get("_learning_rate")
    rate = getattr(rate, "last_lr", rate)
    return float(rate) if isinstance(rate, int | float) else None
