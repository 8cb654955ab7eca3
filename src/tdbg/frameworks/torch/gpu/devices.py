"""Summaries of tensors on a GPU or another device: made there, and read later."""

from __future__ import annotations

import collections
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch

from tdbg.capture.keeper import Keeper
from tdbg.capture.log import OpLog, Row, Value
from tdbg.frameworks.torch import internals
from tdbg.frameworks.torch.buffers import Plan, tensor_of
from tdbg.frameworks.torch.gpu import cuda, reductions
from tdbg.model.summary import NO_ROW

_SHORTEST_LIST = 4  # Fewer tensors are not worth the compilation of a second kernel.


class _Together:
    def __init__(self, at_end: Callable[[], None]) -> None:
        self.depth = 0
        self.queue: dict[tuple[cuda.Lane, str], list[cuda.Queued]] = collections.defaultdict(list)
        self._at_end = at_end

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, *_: object) -> None:
        self.depth -= 1
        if self.queue and not self.depth:
            self._at_end()


class DeviceSummaries:
    """Summaries that are still on their device.

    A device reports a fault of the program's, such as an index out of range, at some later call.
    If that call is ours, we keep quiet: the program's own next call raises the same error.
    """

    def __init__(self, keeper: Keeper) -> None:
        self.has_unread = False
        # A lasting tensor, such as an average of the weights, was written after the update.
        # It can be judged only while that block is open.
        self.is_urgent = False
        self.has_failed = False
        self.first_lost: tuple[OpLog, Value] | None = None  # of those that a failure cut off
        self._keeper = keeper
        self._gpus: cuda.Gpus | None = None
        self._by_ops: list[tuple[bytearray, torch.Tensor]] = []
        self._values: dict[OpLog, list[Value]] = collections.defaultdict(list)
        self._together = _Together(self._launch_queue)

    def together(self) -> AbstractContextManager[None]:
        """A block in which `start` may only queue its work, so that many tensors share a launch.

        They are read as they are at the end of the outermost block. So nothing may write them
        within it, and the recorder's lock must be held throughout.
        """
        return self._together

    def start(self, storage: Any, layout: Plan, is_fresh: bool = False) -> Row:
        """A row that `wait` will fill in. `is_fresh` says that an op has just written it."""
        if self.has_failed or storage.nbytes() < layout.stop:
            return NO_ROW
        row = bytearray(NO_ROW)
        try:
            if layout.gpu >= 0:
                if internals.is_capturing_graph() or not storage.data_ptr():
                    return NO_ROW
                gpus = self._gpus = self._gpus or cuda.gpus()
                lane = gpus.lane(storage, layout.gpu, is_fresh)
                # A lane's first tensor goes alone, and shows whether Triton works at all.
                if self._together.depth and layout.dense and lane.scratch_address:
                    self._together.queue[lane, layout.dtype].append((row, storage, layout))
                elif not gpus.start(row, storage, layout, lane):
                    self._start_by_ops(row, storage, layout)
            else:
                self._start_by_ops(row, storage, layout)
        except torch.OutOfMemoryError:
            return NO_ROW
        except RuntimeError:
            self.wait()
            if not self.has_failed:
                return NO_ROW  # such as autograd's tensor of zeros, which has no memory
        self.has_unread = True
        return row

    def watch(self, log: OpLog, value: Value) -> None:
        """Flag this value in its log, if it turns out to be non-finite."""
        self._values[log].append(value)

    def wait(self) -> None:
        """Fill in the rows so far."""
        if self._is_capturing():
            return
        self._launch_queue()
        by_ops, self._by_ops = self._by_ops, []
        try:
            if self._gpus is not None:
                self._gpus.wait()
        except RuntimeError:
            self.has_failed = True
            self._keeper.release()  # What was kept on the device is lost.
            return
        for device in {numbers.device for _, numbers in by_ops}:
            here = [(row, numbers) for row, numbers in by_ops if numbers.device == device]
            with internals.unobserved():
                table = torch.stack([numbers for _, numbers in here]).tolist()
            for (row, _), numbers in zip(here, table, strict=True):
                row[:] = reductions.pack(numbers)

    def read(self) -> None:
        """Fill in the rows, and flag the values that are non-finite."""
        if not self.has_unread or self._is_capturing():
            return
        self.wait()
        for log, values in self._values.items():
            log.flagged += [value for value in values if value.is_nonfinite]
            if self.has_failed and self.first_lost is None:
                self.first_lost = next(((log, v) for v in values if v.row == NO_ROW), None)
        self._values.clear()
        self.has_unread = self.is_urgent = False

    def _start_by_ops(self, row: bytearray, storage: Any, layout: Plan) -> None:
        with internals.unobserved():
            self._by_ops.append((row, reductions.summarize(tensor_of(storage, layout))))

    def _launch_queue(self) -> None:
        """A row that cannot be made stays blank."""
        lists = list(self._together.queue.items())
        self._together.queue.clear()
        for (lane, _), tensors in lists:
            if self.has_failed or self._is_capturing():
                return
            try:
                with lane.made_current():
                    if not internals.is_capturing_graph():
                        self._launch(tensors, lane)
            except torch.OutOfMemoryError:
                pass
            except RuntimeError:
                self.wait()

    def _launch(self, tensors: list[cuda.Queued], lane: cuda.Lane) -> None:
        gpus = cuda.gpus()
        gpus.expect(lane)
        # Reading a storage that has been shrunk since would kill the device.
        tensors = [tensor for tensor in tensors if tensor[1].nbytes() >= tensor[2].stop]
        taken = gpus.start_list(tensors, lane) if len(tensors) >= _SHORTEST_LIST else 0
        for row, storage, layout in tensors[taken:]:
            if not gpus.start(row, storage, layout, lane):
                self._start_by_ops(row, storage, layout)

    def _is_capturing(self) -> bool:
        try:
            return self._gpus is not None and internals.is_capturing_graph()
        except RuntimeError:  # A device that has failed refuses even this question.
            return False
