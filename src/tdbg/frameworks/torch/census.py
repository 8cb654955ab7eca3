"""The state of every weight after a backward pass, for findings. It adds no node to the log."""

from __future__ import annotations

from collections import Counter

import torch
from torch import nn

from tdbg.capture.weak import WeakValues
from tdbg.frameworks.torch.modules import Modules
from tdbg.frameworks.torch.observer import Observer
from tdbg.frameworks.torch.optimizers import Optimizers
from tdbg.model.conduct import Weight
from tdbg.model.location import Stack

_LOADERS = ("load_state_dict", "from_pretrained", "load", "load_file")


class Census:
    def __init__(self, observer: Observer, modules: Modules, optimizers: Optimizers) -> None:
        self._tracker, self._timeline = observer.tracker, observer.recorder.timeline
        self._modules, self._optimizers = modules, optimizers
        # Parameters that a pass has reached. One in a plain list belongs to no module.
        self._reached: WeakValues[int, torch.Tensor]
        self._reached = WeakValues()
        self._lives: Counter[int] = Counter()  # by id, which a later model's weight may get again

    def take(self, leaves: list[torch.Tensor]) -> None:
        held, owned = self._optimizers.holders(), self._modules.weights()
        # Beside an optimizer, a plain tensor that requires a gradient is an input.
        reached = {id(t): t for t in leaves if isinstance(t, nn.Parameter) or not held}
        self._lives.update(key for key in reached if key not in self._reached)
        self._reached.update(reached)
        weights = {key: weight for key, (weight, _, _) in owned.items()}
        weights |= {key: weight for key, (weight, _) in held.items()} | dict(self._reached)
        counted = self._timeline.conduct.weights
        for name, weight in self._optimizers.named(list(weights.values()), ()):
            if torch.nn.parameter.is_lazy(weight) or not weight.is_leaf:
                continue
            key, memory = id(weight), self._tracker.find_memory(weight)
            written_at = memory.last_write if memory else ()
            counted[name] = Weight(
                name,
                hash((key, self._lives[key] or 1)),
                owned[key][2] if key in owned else key,
                self._tracker.peek(weight),
                weight.requires_grad,
                weight.grad is not None or (name in counted and counted[name].has_gradient),
                key in owned and not owned[key][1].training,
                _is_loaded(weight, written_at),
                written_at,
                held[key][1] if key in held else None,
            )


def _is_loaded(weight: torch.Tensor, written_at: Stack) -> bool:
    """transformers puts a checkpoint's tensors in place with no op, and marks them."""
    if any(frame.file.endswith(("init.py", "initialization.py")) for frame in written_at[:2]):
        return False
    is_marked = getattr(weight, "_is_hf_initialized", False)
    return is_marked or any(frame.function in _LOADERS for frame in written_at)
