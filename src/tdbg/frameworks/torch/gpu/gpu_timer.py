"""Times ops on NVIDIA GPUs, with a pair of events around each, in a sample of the steps.

An idle GPU passes the first event at once, and then waits for the host to launch the op. Under a
prompt, a kernel that only spins is kept ahead, so that the GPU meets events and op back to back.
Never otherwise: it would lengthen each of the program's waits, and skew an autotuner's choice.

Nothing here waits for the device, and any failure only ends the timing. The hooks are paused in all
threads while a graph is captured, as even a question about an event would spoil that.
"""

from __future__ import annotations

import collections
import time
from collections.abc import Mapping
from typing import Any

import torch

from tdbg.capture.clock import CLOCK, Times
from tdbg.capture.recorder import Recorder
from tdbg.frameworks.torch import internals
from tdbg.frameworks.torch.calls import Call
from tdbg.frameworks.torch.tracker import Tracker
from tdbg.model.op import Kind

_FIRST_STEPS = 3
_PERIOD = 16  # A recording keeps at least so many steps, so one of them has times.
_MOST_OPS = 20_000  # in a step
_SPIN_CYCLES = 500_000  # about 0.3 ms, which is more than a launch takes


class _Stream:
    def __init__(self, index: int) -> None:
        self.index, self.stream = index, torch.cuda.current_stream(index)
        self.free: list[Any] = []  # An event belongs to the device that first records it.
        self.pending: collections.deque[Pair] = collections.deque()
        self._before_spin = torch.cuda.Event()  # It counts as passed until it is recorded.

    def event(self) -> Any:
        return self.free.pop() if self.free else torch.cuda.Event(enable_timing=True)

    def hold_back(self) -> None:
        """Have a whole spin ahead. So the GPU spins only where it would soon run out of work."""
        if self._before_spin.query():
            self._before_spin.record(self.stream)
            with torch.cuda.device(self.index):
                torch.cuda._sleep(_SPIN_CYCLES)


class Pair:
    """The events around one op."""

    __slots__ = ("_stream", "_timer", "end", "has_waited", "node", "start", "times")
    node: int
    times: Times

    def __init__(self, timer: GpuTimer, stream: _Stream) -> None:
        self._timer, self._stream = timer, stream
        self.start, self.end, self.has_waited = stream.event(), stream.event(), False

    def close(self) -> None:
        """Right after the op, before any kernel of ours."""
        try:
            if not internals.is_capturing_graph():
                self.has_waited = self._stream.stream.query()
                self.end.record(self._stream.stream)
                return
        except Exception:
            self._timer.has_failed = True
        self.end = None

    def belongs_to(self, times: Times, node: int) -> None:
        if self.end is not None:
            self.times, self.node = times, node
            self._stream.pending.append(self)


class GpuTimer:
    def __init__(self, recorder: Recorder, tracker: Tracker) -> None:
        self.has_failed = False
        self.is_under_prompt = False
        self._recorder, self._locate = recorder, tracker.locate
        self._streams: dict[tuple[int, int], _Stream] = {}
        self._step, self._count = -1, 0

    def is_due(self) -> bool:
        step = self._recorder.steps.number
        is_sampled = (step < _FIRST_STEPS or not step % _PERIOD) and self._recorder.light is None
        if not (is_sampled or self.is_under_prompt):
            return False
        if step != self._step:
            self._step, self._count = step, 0
        return self._count < _MOST_OPS and not self.has_failed and torch.cuda.is_initialized()

    def open(self, call: Call, named: Mapping[str, Any]) -> None:
        """Right before the op, which has these named arguments."""
        if not self.is_due() or call.site.kind in (Kind.VIEW, Kind.ALLOCATE):
            return
        with CLOCK, self._recorder.lock:
            try:
                if (index := self._gpu_of(call, named)) is not None:
                    call.events = self._open(index)
            except Exception:  # If the device has failed, the program's own call says so.
                self.has_failed = True
        call.began = time.monotonic_ns()

    def collect(self) -> None:
        """Take the times of the ops that are over. Needs the recorder's lock."""
        busy = [stream for stream in self._streams.values() if stream.pending]
        try:
            for stream in busy if busy and not internals.is_capturing_graph() else ():
                while stream.pending and stream.pending[0].end.query():
                    pair = stream.pending.popleft()
                    took = 1e6 * pair.start.elapsed_time(pair.end)
                    pair.times.put_device(pair.node, took, has_waited=pair.has_waited)
                    stream.free += pair.start, pair.end
        except Exception:
            self.has_failed = True
            for stream in busy:
                stream.pending.clear()

    def _open(self, index: int) -> Pair | None:
        if internals.is_capturing_graph():
            return None
        key = index, internals.current_stream_handle(index)
        stream = self._streams.get(key) or self._streams.setdefault(key, _Stream(index))
        pair = Pair(self, stream)
        self._count += 1
        if self.is_under_prompt:
            stream.hold_back()
        pair.start.record(stream.stream)
        return pair

    def _gpu_of(self, call: Call, named: Mapping[str, Any]) -> int | None:
        written = [self._locate(tensor)[1].device for tensor in call.written[:1]]
        read = [value.layout.device for value in call.inputs]
        for device in (str(named.get("device")), *written, *read):
            kind, _, index = device.partition(":")
            if kind == "cuda":
                return int(index) if index else internals.current_gpu()
        return None
