"""A DataLoader's worker. It keeps no op log, but leaves hints on where a bad batch went wrong."""

from __future__ import annotations

import collections
import contextlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch.utils.data import get_worker_info

from tdbg.capture import numpy_warnings
from tdbg.capture.stacks import Stacks
from tdbg.frameworks.torch import internals
from tdbg.frameworks.torch.buffers import Plans, address
from tdbg.frameworks.torch.ops import outputs_of, spec_of, tensors_in
from tdbg.imports import hide_frame
from tdbg.model.location import Frame, user_frame
from tdbg.model.op import Kind, nonfinite_numbers
from tdbg.model.summary import FINITE_PREFIX

Hint = tuple[str, Frame]

_MOST_BATCHES = 32  # more than a worker fetches ahead
_MOST_HINTS = 4


class Worker(internals.Mode):
    """As a mode, it notices the ops that make NaN or Inf of finite inputs."""

    def __init__(self, mailbox: Path, stacks: Stacks) -> None:
        super().__init__()
        self._mailbox, self._stacks, self._plans = mailbox, stacks, Plans()
        self._batches: collections.deque[Any] = collections.deque(maxlen=_MOST_BATCHES)
        self._hints: dict[Hint, None] = {}

    def fetch(self, fetch_batch: Callable[[], Any], indices: list[int] | None) -> Any:
        self._hints = {}
        internals.push_mode(self)
        try:
            with numpy_warnings.watch_all(self._note_warning):
                batch = fetch_batch()
        finally:
            internals.remove_mode(self)
        with contextlib.suppress(Exception):
            if self._hints and not self._is_finite(internals.tensors_of(batch)):
                self._post(indices)
        return batch

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        try:
            result = func(*args, **(kwargs or {}))
        except Exception as error:
            hide_frame(error)
            raise
        with contextlib.suppress(Exception):
            spec = spec_of(func)
            is_computed = not spec.is_ignored and spec.kind is Kind.COMPUTE and not spec.is_import
            if is_computed and not self._is_finite(outputs := outputs_of(result, ())):
                inputs = [t for t in tensors_in(args) if not any(t is out for out in outputs)]
                if self._is_finite(inputs) and not nonfinite_numbers(args):
                    self._hint(f"in a worker, {spec.op} made NaN or Inf", self._here())
        return result

    def _is_finite(self, tensors: list[Any]) -> bool:
        for storage, layout in map(self._plans.locate, tensors):
            start = storage is not None and layout.count and address(storage, layout)
            if start and layout.summarize and not layout.summarize(start).startswith(FINITE_PREFIX):
                return False
        return True

    def _here(self) -> Frame | None:
        stack = self._stacks.here()
        # A forked worker still has the frames of the main process beneath its own.
        own = stack[: next((at for at, f in enumerate(stack) if f.function == "fetch"), None)]
        return user_frame(own) or next(iter(own), None)

    def _note_warning(self, message: str, file: str, line: int) -> None:
        self._hint(message, self._stacks.at_line(file, line))

    def _hint(self, message: str, frame: Frame | None) -> None:
        if frame is not None and len(self._hints) < _MOST_HINTS:
            self._hints[message, frame] = None

    def _post(self, indices: list[int] | None) -> None:
        worker = get_worker_info()
        assert worker is not None
        self._batches.append([indices, list(self._hints)])
        self._mailbox.mkdir(0o700, exist_ok=True)
        draft = self._mailbox / f"{os.getpid()}.tmp"
        draft.touch(0o600)
        draft.write_text(json.dumps(list(self._batches)))
        draft.replace(self._mailbox / f"{os.getppid()}-{worker.id}.json")


def hints_on(mailbox: Path, indices: list[int] | None) -> list[Hint]:
    """What the workers said of the batch with these indices."""
    for path in sorted(mailbox.glob("*.json")):
        with contextlib.suppress(OSError, ValueError):
            for posted, hints in reversed(json.loads(path.read_text())):
                if posted == indices:
                    return [(message, Frame(*frame)) for message, frame in hints]
    return []


internals.hide_from_compiler(Worker.__torch_dispatch__)
