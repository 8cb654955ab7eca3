"""The program's own time: a clock that stands still while code of ours runs."""

from __future__ import annotations

import math
import time

import numpy as np

from tdbg.model import times as model

try:
    import cython
except ImportError:
    from tdbg.capture import uncompiled as cython

_FIRST_ROWS = np.full(1024, math.nan, model.FLOAT)


def now() -> int:
    if cython.compiled:
        return _now_in_c()  # type: ignore[name-defined, no-any-return] # noqa: F821
    return time.monotonic_ns()


class Clock:
    """All times are in nanoseconds. Stops nest, and may come from any thread.

    An op's *lead* is the time on this clock since the last op ended. The op itself goes by the
    wall clock, since it runs on while we are busy in another thread.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._stops = self._lost = 0
        self._stopped_at = self._went_at = now()
        self.last_end = -1

    def stop(self) -> None:
        self.stop_at(0 if self._stops else now())

    def stop_at(self, at: int) -> None:
        if not self._stops:
            self._stopped_at = max(at, self._went_at)
        self._stops += 1

    def go(self) -> None:
        if self._stops == 1:
            self._went_at = now()
            self._lost += self._went_at - self._stopped_at
        if self._stops:  # With no call between the read and the write, no thread comes between.
            self._stops -= 1

    def reading(self) -> int:
        return (self._stopped_at if self._stops else now()) - self._lost

    def lead(self) -> int:
        return 0 if self.last_end < 0 else max(self.reading() - self.last_end, 0)

    def start_op(self) -> int:
        """As `go`. It gives the wall clock's time, with no second look at that."""
        self.go()
        return now() if self._stops else self._went_at

    def end_op(self, began: int, at: int) -> int:
        """As `stop_at`. It gives the op's time, which is never 0."""
        self.stop_at(at)
        self.last_end = self._stopped_at - self._lost
        return max(at - began, 1)

    def __enter__(self) -> None:
        self.stop()

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.go()


CLOCK = Clock()


class Lap:
    """One run of an op or of compiled code, for an adapter that logs it afterwards.

    The time of one that is never logged becomes a part of the next one's lead.
    """

    __slots__ = ("_began", "_ended", "_lead", "_took")

    def __init__(self) -> None:
        self._lead, self._took, self._ended = CLOCK.lead(), 0, 0
        self._began = now()

    def end(self) -> Lap:
        self._took, self._ended = now() - self._began, CLOCK.reading()
        return self

    def put(self, times: Times, node: int, *, has_waited: bool = False) -> None:
        """`has_waited` says that the op ran on a device, and was over when the lap ended."""
        CLOCK.last_end = max(CLOCK.last_end, self._ended)
        times.put(node, self._lead, self._took)
        if has_waited:
            times.put_device(node, self._took, has_waited=True)


class Times:
    """Those of a block's nodes, as `model.times` describes them."""

    def __init__(self) -> None:
        self._rows = _FIRST_ROWS.copy()
        self._is_empty = True
        self._on_device: dict[int, float] = {}

    def put(self, node: int, lead: float, took: float) -> None:
        if 2 * node >= len(self._rows):
            self._grow(node)
        self._rows[2 * node] = lead
        self._rows[2 * node + 1] = took
        self._is_empty = False

    def put_since_last(self, node: int, *, is_op_time: bool) -> None:
        """For a node whose start was not seen: it gets all the time since the last op."""
        lead, CLOCK.last_end = CLOCK.lead(), CLOCK.reading()
        self.put(node, 0 if is_op_time else lead, lead if is_op_time else 0)

    def join(self, node: int) -> None:
        self.put(node, 0, model.JOINED)

    def put_device(self, node: int, took: float, *, has_waited: bool) -> None:
        self._on_device[node] = took
        if has_waited:
            self._rows[2 * node + 1] = model.WAITED

    def packed(self, count: int) -> bytes:
        """Of the first `count` nodes."""
        if self._is_empty:
            return b""
        if 2 * count > len(self._rows):
            self._grow(count)
        return model.pack(np.asarray(self._rows)[: 2 * count], self._on_device)

    def _grow(self, node: int) -> None:
        rows = np.full(4 * node, math.nan, model.FLOAT)
        rows[: len(self._rows)] = self._rows
        self._rows = rows
