"""The times of a block's nodes, in nanoseconds, as they are stored."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tdbg.model.dtypes import Array

FLOAT = np.dtype("<f4")
# In place of a node's time on the host:
JOINED = -1.0  # It ran in one compiled call with the last node that has a time.
WAITED = math.inf  # The host waited until the device had finished it.


class Times(NamedTuple):
    """An entry for each node, which is NaN if it was not measured.

    `lead` is what the program did on the host since the op before, and `host` is the op's call.
    `device` is the time that a GPU took for it.
    """

    lead: Array
    host: Array
    device: Array


def pack(pairs: Array, on_device: Mapping[int, float]) -> bytes:
    """`pairs` has each node's lead and then its time on the host."""
    if not on_device:
        return pairs.tobytes()
    column = np.array([on_device.get(node, math.nan) for node in range(len(pairs) // 2)], FLOAT)
    return pairs.tobytes() + column.tobytes()


def has_device_times(packed: bytes | memoryview, count: int) -> bool:
    return len(packed) == 3 * count * FLOAT.itemsize > 0


def unpack(packed: bytes | memoryview, count: int) -> Times:
    """Bytes that do not fit `count` nodes give no times."""
    numbers = np.full(3 * count, math.nan)
    if len(packed) == 2 * count * FLOAT.itemsize or has_device_times(packed, count):
        stored = np.frombuffer(packed, FLOAT)
        numbers[: len(stored)] = stored
    return Times(numbers[0 : 2 * count : 2], numbers[1 : 2 * count : 2], numbers[2 * count :])
