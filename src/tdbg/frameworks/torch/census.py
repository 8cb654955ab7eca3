"""The state of every weight after a backward pass, for findings. It adds no node to the log."""

from __future__ import annotations

import itertools
import weakref

import torch
from torch import nn

from tdbg.capture.weak import dropping
from tdbg.frameworks.torch.modules import Modules
from tdbg.frameworks.torch.observer import Observer
from tdbg.frameworks.torch.optimizers import Optimizers
from tdbg.frameworks.torch.weight_names import WeightNames
from tdbg.model.conduct import Weight
from tdbg.model.location import Stack

_LOADERS = ("load_state_dict", "from_pretrained", "load", "load_file")


class Census:
    def __init__(
        self, observer: Observer, modules: Modules, optimizers: Optimizers, names: WeightNames
    ) -> None:
        self._tracker, self._timeline = observer.tracker, observer.recorder.timeline
        self._modules, self._optimizers, self._names = modules, optimizers, names
        self._lives: dict[int, tuple[int, weakref.ref[nn.Module]]] = {}
        self._births = itertools.count()

    def take(self, leaves: list[torch.Tensor]) -> None:
        held, owned = self._optimizers.holders(), self._modules.weights()
        weights = {key: weight for key, (weight, _, _) in owned.items()}
        weights |= {key: weight for key, (weight, _) in held.items()}
        # Beside an optimizer, a plain tensor that requires a gradient is an input.
        reached = [*self._names.loose_weights(), *leaves]
        weights |= {id(t): t for t in reached if isinstance(t, nn.Parameter) or not held}
        counted = self._timeline.conduct.weights
        for name, weight in self._names.named(list(weights.values()), ()):
            if torch.nn.parameter.is_lazy(weight) or not weight.is_leaf:
                continue
            key, memory = id(weight), self._tracker.find_memory(weight)
            written_at = memory.last_write if memory else ()
            counted[name] = Weight(
                name,
                hash((key, self._life_of(owned[key][1]))) if key in owned else key,
                owned[key][2] if key in owned else key,
                self._tracker.peek(weight),
                weight.requires_grad,
                weight.grad is not None or (name in counted and counted[name].has_gradient),
                key in owned and not owned[key][1].training,
                _is_loaded(weight, written_at),
                written_at,
                held[key][1] if key in held else None,
            )

    def _life_of(self, module: nn.Module) -> int:
        """Tells it from a later module, whose weights may get the ids that its own had."""
        if (key := id(module)) not in self._lives:
            self._lives[key] = next(self._births), dropping(module, self._lives, key)
        return self._lives[key][0]


def _is_loaded(weight: torch.Tensor, written_at: Stack) -> bool:
    """transformers puts a checkpoint's tensors in place with no op, and marks them."""
    if any(frame.file.endswith(("init.py", "initialization.py")) for frame in written_at[:2]):
        return False
    is_marked = getattr(weight, "_is_hf_initialized", False)
    return is_marked or any(frame.function in _LOADERS for frame in written_at)
