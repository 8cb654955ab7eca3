"""DataLoaders: which samples a batch holds, and hints on where a bad one went wrong."""

from __future__ import annotations

import collections
import contextlib
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import dataloader, get_worker_info
from torch.utils.data._utils import fetch, pin_memory

from tdbg.capture import numpy_warnings
from tdbg.capture.stacks import Stacks
from tdbg.capture.weak import dropping
from tdbg.frameworks.torch import internals, workers
from tdbg.frameworks.torch.calls import LOADING
from tdbg.frameworks.torch.hooks import Hooks
from tdbg.frameworks.torch.observer import Observer
from tdbg.frameworks.torch.ops import Region
from tdbg.model import families

_BATCH = Region(families.BATCH)
_FETCHERS = fetch._MapDatasetFetcher, fetch._IterableDatasetFetcher
_MOST_INDICES = 8192
_MOST_REQUESTS = 4096


class Loaders:
    def __init__(
        self, observer: Observer, hooks: Hooks, mailbox: Path, become_worker: Callable[[], None]
    ) -> None:
        self._observer, self._hooks = observer, hooks
        self._mailbox, self._become_worker = mailbox, become_worker
        # By id of the iterator: the indices of the batches that it has asked for and not yet given.
        self._requested: dict[int, tuple[collections.deque[Any], Any]] = {}

    def install(self) -> None:
        iterator = dataloader._BaseDataLoaderIter
        self._hooks.wrap(dataloader.DataLoader, "__iter__", self._as_loading)
        self._hooks.wrap(iterator, "__next__", self._next)
        self._hooks.wrap(iterator, "_next_index", self._next_index)
        self._hooks.wrap(iterator, "_reset", self._reset)
        for fetcher in _FETCHERS:
            self._hooks.wrap(fetcher, "fetch", self._fetch)
        self._hooks.wrap(pin_memory, "_pin_memory_loop", _unlogged)

    def _reset(self, reset: Callable[..., Any], iterator: Any, *args: Any, **kwargs: Any) -> Any:
        self._hooks.safely(self._requested.pop, id(iterator), None)
        return reset(iterator, *args, **kwargs)

    def _next_index(self, next_index: Callable[[Any], Any], iterator: Any) -> Any:
        indices = next_index(iterator)
        self._hooks.safely(self._request, iterator, indices)
        return indices

    def _request(self, iterator: Any, indices: Any) -> None:
        if (key := id(iterator)) not in self._requested:
            forget = dropping(iterator, self._requested, key)
            self._requested[key] = collections.deque(maxlen=_MOST_REQUESTS), forget
        queue, _ = self._requested[key]
        queue.append(_plain(indices) if getattr(iterator, "_in_order", True) else None)

    def _as_loading(self, load: Callable[..., Any], *args: Any) -> Any:
        thread = self._observer.local.state
        stage, thread.stage = thread.stage, LOADING
        try:
            return load(*args)
        finally:
            thread.stage = stage

    def _next(self, next_batch: Callable[[Any], Any], iterator: Any) -> Any:
        try:
            batch = self._as_loading(next_batch, iterator)
        finally:
            indices = self._hooks.safely(self._take_indices, iterator)
        self._hooks.safely(self._as_loading, self._log_batch, batch, indices)
        return batch

    def _take_indices(self, iterator: Any) -> list[int] | None:
        queue, _ = self._requested.get(id(iterator), (None, None))
        return queue.popleft() if queue else None

    def _log_batch(self, batch: Any, indices: list[int] | None) -> None:
        observer = self._observer
        call = observer.locate(_BATCH, observer.recorder.stacks.here())
        call.inputs = [observer.tracker.read(tensor) for tensor in internals.tensors_of(batch)]
        call.arguments = ({"indices": indices},)
        if any(value.is_nonfinite for value in call.inputs):
            for message, frame in workers.hints_on(self._mailbox, indices):
                observer.recorder.note(message, frame)
        observer.add(call)
        call.log.times.put_since_last(len(call.log.sites) - 1, is_op_time=False)

    def _fetch(self, fetch_batch: Callable[..., Any], fetcher: Any, indices: Any) -> Any:
        if get_worker_info() is None:
            with numpy_warnings.watch_all(self._hooks.note_warning):
                return fetch_batch(fetcher, indices)
        recorder = self._observer.recorder
        worker = workers.Worker(self._mailbox, Stacks(internals.FOLDER, lambda *_: None))

        def fetch_in_worker(original: Callable[..., Any], fetcher: Any, indices: Any) -> Any:
            return worker.fetch(functools.partial(original, fetcher, indices), _plain(indices))

        self._become_worker()
        hooks = Hooks(recorder, lambda _: None)
        for kind in _FETCHERS:
            hooks.wrap(kind, "fetch", fetch_in_worker)
        return fetch_in_worker(fetch_batch, fetcher, indices)


def _unlogged(pin_batches: Callable[..., Any], *args: Any) -> Any:
    """The thread that pins a worker's batches runs ahead. They are logged when they are taken."""
    with internals.without_modes():
        return pin_batches(*args)


def _plain(indices: Any) -> list[int] | None:
    """A sampler's indices as numbers, if that is what they are."""
    if not isinstance(indices, list | tuple) or len(indices) > _MOST_INDICES:
        return None
    with contextlib.suppress(TypeError, AttributeError):
        if not any(isinstance(index, torch.Tensor) for index in indices):
            return [index.__index__() for index in indices]
    return None
