"""The names of weights: their modules', else those of the program's variables, else numbers."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any, cast

import torch

from tdbg.capture.weak import dropping
from tdbg.frameworks.torch.hooks import Hooks
from tdbg.frameworks.torch.modules import Modules
from tdbg.frameworks.torch.observer import Observer
from tdbg.model.location import Stack

_MOST_LOOSE = 10_000  # A program may make new leaves in each step, and keep the old ones.


class WeightNames:
    def __init__(self, observer: Observer, hooks: Hooks, modules: Modules) -> None:
        self._observer, self._hooks, self._modules = observer, hooks, modules
        # Those of no module, by id. An entry goes with its weight, whose id another may then get.
        self._loose: dict[int, tuple[str, weakref.ref[torch.Tensor]]] = {}

    def install(self) -> None:
        self._hooks.wrap(torch.utils, "swap_tensors", self._swap)
        self._hooks.on_removal(self._loose.clear)

    def named(
        self, weights: list[torch.Tensor], stack: Stack
    ) -> Iterator[tuple[str, torch.Tensor]]:
        known = list(map(self._modules.names().get, map(id, weights)))
        if all(known):
            return zip(cast(list[str], known), weights, strict=True)
        return self._name_each(weights, stack)

    def name_of(self, weight: torch.Tensor) -> str:
        return next(self.named([weight], ()))[0]

    def loose_weights(self) -> list[torch.Tensor]:
        """Those that were named though no module had them, as one in a plain list."""
        return [weight for _, ref in list(self._loose.values()) if (weight := ref()) is not None]

    def forget(self, weights: Iterable[torch.Tensor]) -> None:
        for weight in weights:
            self._loose.pop(id(weight), None)

    def _name_each(
        self, weights: list[torch.Tensor], stack: Stack
    ) -> Iterator[tuple[str, torch.Tensor]]:
        names, loose, numbered = self._modules.names(), self._loose, self._free_names()
        for weight in weights:
            key = id(weight)
            if key not in names and key not in loose:
                if len(loose) > _MOST_LOOSE:
                    loose.clear()
                name = self._modules.name_from_globals(weight, stack) or self._logged_name(weight)
                loose[key] = name or next(numbered), dropping(weight, loose, key)
            yield names.get(key) or loose[key][0], weight

    def _free_names(self) -> Iterator[str]:
        """So a weight that is made anew in each step keeps its name."""
        taken = {name for name, _ in list(self._loose.values())}
        names = (f"weight_{number}" for number in itertools.count(1))
        yield from (name for name in names if name not in taken)

    def _logged_name(self, weight: torch.Tensor) -> str | None:
        """What the step calls it. Its module may be gone by now, if that was a local variable."""
        tracker, log = self._observer.tracker, self._observer.recorder.log
        memory, layout = tracker.find_memory(weight), tracker.locate(weight)[1]
        if memory is None or memory.serial != log.serial:
            return None
        place = memory.buffer, layout
        return next((name for name, v in log.named.items() if (v.buffer, v.layout) == place), None)

    def _swap(self, swap: Callable[..., None], *args: Any, **kwargs: Any) -> None:
        """PyTorch refuses a tensor that has a weak reference, so `Module.to` would raise."""
        self._hooks.safely(self.forget, [*args, *kwargs.values()])
        swap(*args, **kwargs)
