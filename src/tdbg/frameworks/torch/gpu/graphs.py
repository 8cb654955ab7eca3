"""CUDA graphs. Capture runs no kernel, so it is not logged. Each replay is one node."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable
from typing import Any

import torch

from tdbg.capture.steps import Update
from tdbg.frameworks.torch import internals
from tdbg.frameworks.torch.buffers import Plan, tensor_of
from tdbg.frameworks.torch.hooks import Hooks
from tdbg.frameworks.torch.observer import Observer
from tdbg.frameworks.torch.ops import UPDATE, spec_of, tensors_in
from tdbg.frameworks.torch.regions import Regions
from tdbg.frameworks.torch.tap import Tap
from tdbg.model import families
from tdbg.model.op import Kind

# Weak, since the graph's intermediates must be freed during capture as they would be without us.
_Places = weakref.WeakKeyDictionary[Any, dict[Plan, None]]


class _Footprint(internals.Mode):
    """Notes what the ops of a capture will read and write."""

    def __init__(self, observer: Observer, on_bug: Callable[[Exception], None]) -> None:
        super().__init__()
        self.reads: _Places = weakref.WeakKeyDictionary()
        self.writes: _Places = weakref.WeakKeyDictionary()
        self.weights: set[int] = set()  # that it writes, by id
        self._locate, self._on_bug = observer.tracker.locate, on_bug

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        try:
            self._note(func, args, kwargs or {}, result)
        except Exception as error:
            self._on_bug(error)
        return result

    def _note(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any], result: Any) -> None:
        spec = spec_of(func)
        if spec.is_ignored or spec.kind is Kind.VIEW:
            return
        named = [*zip(spec.parameters, args, strict=False), *kwargs.items()]
        written = list(tensors_in([value for name, value in named if spec.role_of[name] >= UPDATE]))
        self._add(self.reads, tensors_in([value for _, value in named]))
        self._add(self.writes, [*written, *tensors_in(result)])
        self.weights.update(id(t) for t in written if isinstance(t, torch.nn.Parameter))

    def _add(self, places: _Places, tensors: Iterable[torch.Tensor]) -> None:
        for storage, layout in map(self._locate, tensors):
            is_own = places is self.reads and storage is not None and storage in self.writes
            if storage is not None and layout.gpu >= 0 and not is_own:
                places.setdefault(storage, {})[layout] = None


class Graphs:
    def __init__(self, observer: Observer, hooks: Hooks, regions: Regions, tap: Tap) -> None:
        self._observer, self._hooks, self._regions, self._tap = observer, hooks, regions, tap
        self._footprints: weakref.WeakKeyDictionary[Any, _Footprint] = weakref.WeakKeyDictionary()

    def install(self) -> None:
        graph = torch.cuda.CUDAGraph
        self._hooks.wrap(graph, "capture_begin", self._begin_capture)
        self._hooks.wrap(graph, "capture_end", self._end_capture, even_when_paused=True)
        self._hooks.wrap(graph, "replay", self._replay)

    def _begin_capture(
        self, begin: Callable[..., Any], graph: Any, *args: Any, **named: Any
    ) -> Any:
        self._hooks.pause()
        try:
            result = begin(graph, *args, **named)
        except BaseException:
            self._hooks.resume()
            raise
        if self._tap.is_first:  # It is not, inside a compiled region.
            self._footprints[graph] = _Footprint(self._observer, self._hooks.on_bug)
            internals.push_mode(self._footprints[graph])
        return result

    def _end_capture(self, end: Callable[..., Any], graph: Any) -> Any:
        internals.remove_mode(self._footprints.get(graph))
        try:
            return end(graph)
        finally:
            self._hooks.resume()

    def _replay(self, replay: Callable[..., Any], graph: Any) -> Any:
        footprint, safely = self._footprints.get(graph), self._hooks.safely
        if footprint is None:
            return replay(graph)
        update = safely(self._begin_update, footprint) if footprint.weights else None
        reads, writes = safely(_tensors, footprint.reads), safely(_tensors, footprint.writes)
        result = self._regions.run(
            families.CUDA_GRAPH, lambda: replay(graph), reads or (), writes or ()
        )
        if update is not None:
            safely(self._end_update, update)
        return result

    def _begin_update(self, footprint: _Footprint) -> Update:
        recorder = self._observer.recorder
        update = Update(frozenset(footprint.weights), recorder.stacks.here())
        recorder.update_begins(update)
        return update

    def _end_update(self, update: Update) -> None:
        """The gradients cannot be judged before they are applied, so the weights are, after."""
        self._observer.recorder.judge_update(update.stack, {})
        self._observer.recorder.update_ended(update)


def _tensors(places: _Places) -> list[torch.Tensor]:
    with internals.unobserved():
        return [
            tensor_of(storage, layout)
            for storage, layouts in places.items()
            for layout in layouts
            if storage.nbytes() >= layout.stop
        ]


internals.hide_from_compiler(_Footprint.__torch_dispatch__)
