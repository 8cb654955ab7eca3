"""Summaries on NVIDIA GPUs: one launch for a tensor or a list, on the stream of its op.

The kernel writes its row into pinned host memory. So reading takes no copy, and the rows from
before a device-side assert survive it, though nothing on the device does.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
from collections.abc import Sequence
from typing import Any

import torch

from tdbg.frameworks.torch import internals
from tdbg.frameworks.torch.buffers import Plan
from tdbg.model.summary import NO_ROW, ROW
from tdbg.notices import say

_ROWS_PER_PAGE = 4096
_BLANK_PAGE = NO_ROW * _ROWS_PER_PAGE
_ORDERS_BYTES = 4 * 2**20  # for a hundred long lists between two waits

Queued = tuple[bytearray, Any, Plan]  # a tensor's pending row, storage and layout


class Lane:
    """A stream, with the scratch memory that the launches on it use in turn."""

    def __init__(self, index: int) -> None:
        self.index = index
        self.stream = torch.cuda.current_stream(index)
        self.handle = self.stream.cuda_stream
        self.scratch: torch.Tensor | None = None
        self.scratch_address = 0
        self._orders: tuple[torch.Tensor, int] | None = None
        self._orders_used = 0  # bytes, which launches may yet read

    def post(self, orders: bytes) -> int:
        """Their address in pinned memory, where they stay until `wait`. 0 if there is no room."""
        if self._orders_used + len(orders) > _ORDERS_BYTES:
            return 0
        if self._orders is None:
            self._orders = _pinned(_ORDERS_BYTES)
        address = self._orders[1] + self._orders_used
        ctypes.memmove(address, orders, len(orders))
        self._orders_used += len(orders)
        return address

    def made_current(self) -> contextlib.ExitStack:
        with contextlib.ExitStack() as stack:
            if self.index != internals.current_gpu():
                stack.enter_context(torch.cuda.device(self.index))
            if self.handle != internals.current_stream_handle(self.index):
                stack.enter_context(torch.cuda.stream(self.stream))
            return stack.pop_all()

    def wait(self) -> None:
        # By an event, which `torch.cuda.set_sync_debug_mode` does not hold against the program.
        self.stream.record_event().synchronize()
        self._orders_used = 0


class Gpus:
    """There is one for the process, since launches may still be under way when a session ends."""

    def __init__(self) -> None:
        self.can_launch_lists = True
        self._can_launch = torch.version.hip is None
        self._lanes: dict[tuple[int, int], Lane] = {}
        self._busy: set[Lane] = set()
        self._pages: list[tuple[torch.Tensor, int]] = []
        self._rows: list[bytearray] = []  # in the order of their places on the pages

    def lane(self, storage: Any, index: int, is_fresh: bool) -> Lane:
        """The current stream, made to follow the one that wrote this storage."""
        key = index, internals.current_stream_handle(index)
        lane = self._lanes.get(key) or self._lanes.setdefault(key, Lane(index))
        self._busy.add(lane)
        if is_fresh:
            storage._tdbg_lane = lane
        elif (writer := getattr(storage, "_tdbg_lane", lane)) is not lane:
            # A view reads nothing, so a program may take one before it waits for the writer.
            lane.stream.wait_stream(writer.stream)
        return lane

    def expect(self, lane: Lane) -> None:
        """Have the next `wait` cover this lane, even if there was one since `lane` gave it."""
        self._busy.add(lane)

    def start(self, row: bytearray, storage: Any, layout: Plan, lane: Lane) -> bool:
        """Whether the kernel takes it. Raises RuntimeError only if the device has failed."""
        if not self._can_launch:
            return False
        if layout.gpu != internals.current_gpu():
            with torch.cuda.device(layout.gpu):
                return self.start(row, storage, layout, lane)
        try:
            if layout.launch is None or lane.scratch is None:
                self._prepare(layout, lane)
            if layout.launch is None:
                return False
            page, place = divmod(len(self._rows), _ROWS_PER_PAGE)
            if page == len(self._pages):
                self._add_page()
            address = self._pages[page][1] + place * ROW.size
            layout.launch(
                storage.data_ptr() + layout.start, address, lane.scratch_address, lane.handle
            )
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            lane.wait()  # It raises if the fault is the program's and not Triton's.
            self._can_launch = False
            _say_slow("the Triton kernel", error)
            return False
        self._rows.append(row)
        return True

    def start_list(self, tensors: Sequence[Queued], lane: Lane) -> int:
        """How many of these dense tensors of one dtype it takes, from the first. Raises as `start`.

        The lane must be the current one, and `start` must have launched on it before.
        """
        taken = 0
        try:
            while taken < len(tensors) and self._can_launch and self.can_launch_lists:
                if not (count := self._launch_list(tensors[taken:], lane)):
                    break
                taken += count
        except Exception as error:
            lane.wait()
            self.can_launch_lists = False
            _say_slow("the Triton kernel for lists", error)
        return taken

    def wait(self) -> None:
        """Fill in the rows. If a device has failed, fill in those that it finished, and raise."""
        busy, self._busy = self._busy, set()
        try:
            for lane in busy or self._lanes.values():  # With no rows, it is a check of health.
                lane.wait()
        finally:
            rows, self._rows = self._rows, []
            for first in range(0, len(rows), _ROWS_PER_PAGE):
                here = rows[first : first + _ROWS_PER_PAGE]
                address, size = self._pages[first // _ROWS_PER_PAGE][1], len(here) * ROW.size
                written = ctypes.string_at(address, size)
                for at, row in zip(range(0, size, ROW.size), here, strict=True):
                    row[:] = written[at : at + ROW.size]
                ctypes.memmove(address, _BLANK_PAGE, size)

    def _launch_list(self, tensors: Sequence[Queued], lane: Lane) -> int:
        from tdbg.frameworks.torch.gpu import launches

        page, place = divmod(len(self._rows), _ROWS_PER_PAGE)
        if page == len(self._pages):
            self._add_page()
        tensors = tensors[: min(_ROWS_PER_PAGE - place, launches.LONGEST_LIST)]
        orders, share = launches.divide_list(
            [storage.data_ptr() + layout.start for _, storage, layout in tensors],
            [layout.count for _, _, layout in tensors],
            self._pages[page][1] + place * ROW.size,
        )
        if not (address := lane.post(orders)):
            return 0
        like = tensors[0][2]
        launches.launch_list(like, address, len(orders), share, lane.scratch_address, lane.handle)
        self._rows += [row for row, _, _ in tensors]
        return len(tensors)

    def _prepare(self, layout: Plan, lane: Lane) -> None:
        # Triton may be missing, and is slow to load.
        from tdbg.frameworks.torch.gpu import launches

        layout.launch = layout.launch or launches.prepare(layout)
        if lane.scratch is None:
            lane.scratch = launches.new_scratch(layout.device)
            lane.scratch_address = lane.scratch.untyped_storage().data_ptr()

    def _add_page(self) -> None:
        page, address = _pinned(len(_BLANK_PAGE))
        ctypes.memmove(address, _BLANK_PAGE, len(_BLANK_PAGE))
        self._pages.append((page, address))


def _pinned(size: int) -> tuple[torch.Tensor, int]:
    with internals.unobserved():
        memory = torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True)
        return memory, memory.untyped_storage().data_ptr()


def _say_slow(kernel: str, error: Exception) -> None:
    reason = f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"
    say(f"recording on the GPU is slow, as {kernel} cannot be used ({reason}).")


gpus = functools.cache(Gpus)
