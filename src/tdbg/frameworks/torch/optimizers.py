"""Updates: by an optimizer, or skipped by a loss scaler."""

from __future__ import annotations

import functools
import gc
import itertools
import sys
from collections.abc import Callable, Set
from types import FrameType
from typing import Any

import torch
from torch.optim import Optimizer
from torch.optim import optimizer as optimizer_hooks
from torch.utils.hooks import RemovableHandle

from tdbg.capture.judge import Watched
from tdbg.capture.log import Value
from tdbg.capture.steps import Update
from tdbg.capture.weak import WeakValues
from tdbg.frameworks.torch import internals
from tdbg.frameworks.torch.calls import FORWARD, OPTIMIZER
from tdbg.frameworks.torch.hooks import Hooks
from tdbg.frameworks.torch.observer import Observer
from tdbg.frameworks.torch.weight_names import WeightNames
from tdbg.model.conduct import Holder, Turn
from tdbg.model.location import Stack

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class Optimizers:
    def __init__(self, observer: Observer, hooks: Hooks, names: WeightNames) -> None:
        self._observer, self._recorder = observer, observer.recorder
        self._hooks, self._names = hooks, names
        self._known: WeakValues[int, Optimizer] = WeakValues()
        self._dormant: WeakValues[int, Optimizer] = WeakValues()
        self._has_to_look = False  # for optimizers from before the recording
        self._running: tuple[FrameType, Update, int] | None = None  # and the stage outside it
        self._facts: dict[int, tuple[int, Stack]] = {}  # a number never used again, and its place
        self._numbers = itertools.count(1)
        self._updates = 0
        self._last_pre_hook: RemovableHandle | None = None

    def install(self, *, look_for_existing: bool) -> None:
        for handle in (
            optimizer_hooks.register_optimizer_step_pre_hook(self._before_step),
            optimizer_hooks.register_optimizer_step_post_hook(self._after_step),
        ):
            self._hooks.on_removal(handle.remove)
        self._hooks.on_removal(self._remove_last_pre_hook)
        self._hooks.wrap(Optimizer, "__init__", self._construct)
        self._hooks.wrap(torch.amp.GradScaler, "step", self._scaler_step)
        self._has_to_look = look_for_existing

    def has_optimizer(self, apart_from: Set[int] = frozenset()) -> bool:
        if not apart_from:
            return bool(self._known)
        return any(apart_from.isdisjoint(map(id, _weights(o))) for o in self._known.values())

    def wake(self, weights: list[torch.Tensor]) -> None:
        """Take up the optimizers from before the recording that hold any of these weights."""
        if self._has_to_look:  # Only now, as that is slow, and most recorded tests never train.
            self._has_to_look = False
            found = (thing for thing in gc.get_objects() if issubclass(type(thing), Optimizer))
            new = (o for o in found if "param_groups" in vars(o) and id(o) not in self._known)
            self._dormant.update({id(o): o for o in new})
        ids = set(map(id, weights))
        for optimizer in list(self._dormant.values()):
            if not ids.isdisjoint(map(id, _weights(optimizer))):
                self._register(self._dormant.pop(id(optimizer)))

    def state(self, stack: Stack) -> list[Watched]:
        return [item for o in list(self._known.values()) for item in self._read(o, stack)]

    def holders(self) -> dict[int, tuple[torch.Tensor, Holder]]:
        """The weights that optimizers hold, by their ids. Of two optimizers, the later counts."""
        found = {}
        for optimizer in list(self._known.values()):
            key, made_at = self._facts[id(optimizer)]
            for group in optimizer.param_groups:
                name, full_rate = type(optimizer).__name__, _rate(group, "initial_lr")
                holder = Holder(key, name, _rate(group), made_at, full_rate)
                found.update({id(weight): (weight, holder) for weight in group["params"]})
        return found

    def gradients(self, weights: list[torch.Tensor], stack: Stack) -> dict[str, Value]:
        found = {
            _joined(name, "grad"): gradient
            for name, weight in self._names.named(weights, stack)
            if (gradient := weight.grad) is not None
        }
        values = self._observer.quickly.read_all(list(found.values()), stack)
        return dict(zip(found, values, strict=True))

    def read_weights(self, weights: list[torch.Tensor], stack: Stack) -> list[Watched]:
        names = [name for name, _ in self._names.named(weights, stack)]
        values = self._observer.quickly.read_weights(weights, stack)
        return [("weight", name, value) for name, value in zip(names, values, strict=True)]

    def _construct(self, construct: Any, optimizer: Optimizer, *args: Any, **kwargs: Any) -> None:
        construct(optimizer, *args, **kwargs)
        self._hooks.safely(lambda: self._register(optimizer, self._recorder.stacks.here()))

    def _register(self, optimizer: Optimizer, made_at: Stack = ()) -> None:
        self._known[id(optimizer)] = optimizer
        self._facts = {key: facts for key, facts in self._facts.items() if key in self._known}
        self._facts[id(optimizer)] = next(self._numbers), made_at
        self._recorder.optimizer_made(made_at)
        self._names.forget(_weights(optimizer))

    def _before_step(self, optimizer: Optimizer, args: Any, kwargs: Any) -> Arguments | None:
        if internals.is_compiling():
            return None
        return self._hooks.safely(self._begin, optimizer, sys._getframe(1), args, kwargs)

    def _after_pre_hooks(self, optimizer: Optimizer, args: Any, kwargs: Any) -> None:
        if not internals.is_compiling() and self._running and self._running[0] is sys._getframe(1):
            self._hooks.safely(self._judge_as_given, optimizer, self._running[1])

    def _remove_last_pre_hook(self) -> None:
        if self._last_pre_hook is not None:
            self._last_pre_hook.remove()
            self._last_pre_hook = None

    def _after_step(self, optimizer: Optimizer, args: Any, kwargs: Any) -> None:
        if not internals.is_compiling():
            self._hooks.safely(self._end, optimizer, sys._getframe(1))

    def _begin(
        self, optimizer: Optimizer, frame: FrameType, args: Any, kwargs: Any
    ) -> Arguments | None:
        thread = self._observer.local.state
        if self._running is not None:
            if _is_inside(frame, self._running[0]):  # `super().step()`, or a wrapped optimizer
                return None
            thread.stage = self._running[2]  # The last step raised.
            self._remove_last_pre_hook()
        update = self._announce(optimizer)
        self._running, thread.stage = (frame, update, thread.stage), OPTIMIZER
        if callable(kwargs.get("closure")):
            closure = functools.partial(self._run_closure, optimizer, update, kwargs["closure"])
            return args, {**kwargs, "closure": functools.wraps(kwargs["closure"])(closure)}
        if len(args) == 2 and callable(args[1]):
            closure = functools.partial(self._run_closure, optimizer, update, args[1])
            return (args[0], functools.wraps(args[1])(closure)), kwargs
        if internals.has_other_step_pre_hooks(optimizer):  # They may clip or clean the gradients.
            self._last_pre_hook = optimizer.register_step_pre_hook(self._after_pre_hooks)
        else:
            self._judge_as_given(optimizer, update)
        return None

    def _judge_as_given(self, optimizer: Optimizer, update: Update) -> None:
        # A fused optimizer is handed the scaler's verdict, and skips the update itself.
        self._judge(optimizer, update, is_excused=getattr(optimizer, "found_inf", None) is not None)

    def _end(self, optimizer: Optimizer, frame: FrameType) -> None:
        if self._running is None or self._running[0] is not frame:
            return
        _, update, stage = self._running
        self._running = None
        self._remove_last_pre_hook()
        try:
            if not self._recorder.log.weight_writes:
                self._observer.catch_unseen_writes(_weights(optimizer), update.stack)
            self._recorder.update_ended(update)
        finally:
            self._observer.local.state.stage = stage

    def _run_closure(
        self, optimizer: Any, update: Update, closure: Any, *args: Any, **kwargs: Any
    ) -> Any:
        thread = self._observer.local.state
        thread.stage = FORWARD
        try:
            loss = closure(*args, **kwargs)
        finally:
            thread.stage = OPTIMIZER
        self._hooks.safely(self._judge, optimizer, update)
        return loss

    def _scaler_step(
        self, step: Callable[..., Any], scaler: Any, optimizer: Any, *args: Any, **kwargs: Any
    ) -> Any:
        updates = self._updates
        result = step(scaler, optimizer, *args, **kwargs)
        if self._updates == updates:
            self._hooks.safely(self._skip, optimizer)
        return result

    def _skip(self, optimizer: Optimizer) -> None:
        update = self._announce(optimizer)
        self._judge(optimizer, update, is_excused=True)
        self._recorder.update_ended(update)

    def _announce(self, optimizer: Optimizer) -> Update:
        if id(optimizer) not in self._known:
            self._register(optimizer)
        self._updates += 1
        update = Update(frozenset(map(id, _weights(optimizer))), self._recorder.stacks.here())
        self._recorder.update_begins(update)
        return update

    def _judge(self, optimizer: Optimizer, update: Update, *, is_excused: bool = False) -> None:
        state = self._read(optimizer, update.stack)
        self._recorder.see(state)
        rates = [rate for rate in map(_rate, optimizer.param_groups) if rate is not None]
        if rates:
            self._recorder.note_learning_rate(rates[0])
        rate = max(rates, default=None)
        gradients = self.gradients(_weights(optimizer), update.stack)
        is_scaled = getattr(optimizer, "grad_scale", None) is not None
        turn = Turn(
            update.stack, gradients, self._facts[id(optimizer)][0], rate, is_excused, is_scaled
        )
        self._recorder.timeline.conduct.turns.append(turn)
        self._recorder.judge_update(update.stack, gradients, is_excused=is_excused)
        self._recorder.plan_copies(state)

    def _read(self, optimizer: Optimizer, stack: Stack) -> list[Watched]:
        weights = _weights(optimizer)
        state = self.read_weights(weights, stack)
        names, tensors = [], []
        for weight, (_, name, _) in zip(weights, state, strict=True):
            kept = optimizer.state.get(weight)  # Indexing would add an entry.
            for key, tensor in kept.items() if isinstance(kept, dict) else ():
                if isinstance(tensor, torch.Tensor):
                    names.append(_joined(name, key))
                    tensors.append(tensor)
        values = self._observer.quickly.read_weights(tensors, stack)
        return state + [("state", name, value) for name, value in zip(names, values, strict=True)]


@functools.lru_cache(maxsize=100_000)
def _joined(name: str, part: object) -> str:
    """The same string in each step is quicker to hash and to compare."""
    return f"{name}.{part}"


def _weights(optimizer: Optimizer) -> list[torch.Tensor]:
    return [weight for group in optimizer.param_groups for weight in group["params"]]


def _rate(group: dict[str, Any], key: str = "lr") -> float | None:
    rate = group.get(key)
    return float(rate) if isinstance(rate, int | float) else None


def _is_inside(frame: FrameType | None, outer: FrameType) -> bool:
    while frame is not None and frame is not outer:
        frame = frame.f_back
    return frame is outer


internals.hide_from_compiler(Optimizers._before_step)
internals.hide_from_compiler(Optimizers._after_pre_hooks)
internals.hide_from_compiler(Optimizers._after_step)
