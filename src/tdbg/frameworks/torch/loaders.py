"""DataLoaders: which samples a batch holds, and what NumPy warned of while it was made."""

from __future__ import annotations

import collections
import contextlib
import json
import os
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch.utils.data import dataloader, get_worker_info
from torch.utils.data._utils import fetch

from tdbg.capture import numpy_warnings
from tdbg.frameworks.torch import internals
from tdbg.frameworks.torch.hooks import Hooks
from tdbg.frameworks.torch.observer import LOADING, Observer
from tdbg.frameworks.torch.ops import Region, tensors_in
from tdbg.model import families

_BATCH = Region(families.BATCH)
_FETCHERS = fetch._MapDatasetFetcher, fetch._IterableDatasetFetcher
_MOST_INDICES = 8192
_MOST_REPORTS = 32  # more batches than a worker fetches ahead


class Loaders:
    """Workers record no ops. They leave their warnings in `mailbox`, by the batch's indices."""

    def __init__(
        self, observer: Observer, hooks: Hooks, mailbox: Path, become_worker: Callable[[], None]
    ) -> None:
        self._observer, self._hooks = observer, hooks
        self._mailbox, self._become_worker = mailbox, become_worker
        self._requested: weakref.WeakKeyDictionary[Any, collections.deque[Any]]
        self._requested = weakref.WeakKeyDictionary()
        self._reports: collections.deque[Any] = collections.deque(maxlen=_MOST_REPORTS)

    def install(self) -> None:
        iterator = dataloader._BaseDataLoaderIter
        self._hooks.wrap(iterator, "__next__", self._next)
        self._hooks.wrap(iterator, "_next_index", self._next_index)
        self._hooks.wrap(iterator, "_reset", self._reset)
        for fetcher in _FETCHERS:
            self._hooks.wrap(fetcher, "fetch", self._fetch)

    def _reset(self, reset: Callable[..., Any], iterator: Any, *args: Any, **kwargs: Any) -> Any:
        self._hooks.safely(self._requested.pop, iterator, None)
        return reset(iterator, *args, **kwargs)

    def _next_index(self, next_index: Callable[[Any], Any], iterator: Any) -> Any:
        indices = next_index(iterator)
        self._hooks.safely(self._request, iterator, indices)
        return indices

    def _request(self, iterator: Any, indices: Any) -> None:
        queue = self._requested.setdefault(iterator, collections.deque(maxlen=4096))
        queue.append(_plain(indices) if getattr(iterator, "_in_order", True) else None)

    def _next(self, next_batch: Callable[[Any], Any], iterator: Any) -> Any:
        thread = self._observer.local.state
        stage, thread.stage = thread.stage, LOADING
        try:
            try:
                batch = next_batch(iterator)
            finally:
                indices = self._hooks.safely(self._take_indices, iterator)
            self._hooks.safely(self._log_batch, batch, indices)
        finally:
            thread.stage = stage
        return batch

    def _take_indices(self, iterator: Any) -> list[int] | None:
        queue = self._requested.get(iterator)
        return queue.popleft() if queue else None

    def _log_batch(self, batch: Any, indices: list[int] | None) -> None:
        observer = self._observer
        call = observer.locate(_BATCH, observer.recorder.stacks.here())
        leaves = internals.tree_leaves(dict(batch) if isinstance(batch, Mapping) else batch)
        call.inputs = [observer.tracker.read(tensor) for tensor in tensors_in(leaves)]
        call.arguments = ({"indices": indices},)
        if any(value.is_nonfinite for value in call.inputs):
            for message, file, line in self._warnings_from_workers(indices):
                observer.recorder.note_warning(message, file, line)
        observer.add(call)

    def _fetch(self, fetch_batch: Callable[..., Any], fetcher: Any, indices: Any) -> Any:
        if get_worker_info() is None:
            with numpy_warnings.watch_all(self._note_warning):
                return fetch_batch(fetcher, indices)
        self._become_worker()
        hooks = Hooks(self._observer.recorder, lambda _: None)
        for kind in _FETCHERS:
            hooks.wrap(kind, "fetch", self._fetch_in_worker)
        return self._fetch_in_worker(fetch_batch, fetcher, indices)

    def _note_warning(self, message: str, file: str, line: int) -> None:
        self._hooks.safely(self._observer.recorder.note_warning, message, file, line)

    def _fetch_in_worker(self, fetch_batch: Callable[..., Any], fetcher: Any, indices: Any) -> Any:
        warned: dict[tuple[str, str, int], None] = {}
        with numpy_warnings.watch_all(lambda *warning: warned.setdefault(warning)):
            batch = fetch_batch(fetcher, indices)
        if warned and (worker := get_worker_info()) is not None:
            self._reports.append([_plain(indices), list(warned)])
            with contextlib.suppress(OSError):
                self._mailbox.mkdir(exist_ok=True)
                draft = self._mailbox / f"{os.getpid()}.tmp"
                draft.write_text(json.dumps(list(self._reports)))
                draft.replace(self._mailbox / f"{os.getppid()}-{worker.id}.json")
        return batch

    def _warnings_from_workers(self, indices: list[int] | None) -> list[Any]:
        for path in self._mailbox.glob("*.json") if indices else ():
            with contextlib.suppress(OSError, ValueError):
                for reported, warnings in reversed(json.loads(path.read_text())):
                    if reported == indices:
                        return list(warnings)
        return []


def _plain(indices: Any) -> list[int] | None:
    """A sampler's indices as numbers, if that is what they are."""
    if isinstance(indices, list | tuple) and len(indices) <= _MOST_INDICES:
        if not any(isinstance(index, torch.Tensor) for index in indices):
            with contextlib.suppress(TypeError, AttributeError):
                return [index.__index__() for index in indices]
    return None
