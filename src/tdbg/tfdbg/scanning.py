"""The loops over every record and every field. `csrc/scanning.c` has the same, compiled.

Their results are rows of int64, end to end.
"""

from __future__ import annotations

import functools
import os
import struct
import sys
from typing import Any

from tdbg.tfdbg import wire
from tdbg.tfdbg.wire import Bytes, Malformed

HEAD = struct.Struct("<QI")  # of a record: its size, and the checksum of that
TAIL = struct.Struct("<I")
_SPAN, _FIELD = struct.Struct("=2q"), struct.Struct("=3q")
_WIDTHS = {wire.FIXED64: 8, wire.FIXED32: 4}


@functools.cache
def fastest() -> Any:
    """The compiled module, or else this one."""
    try:
        from tdbg.tfdbg import _scanning
    except ImportError:
        return sys.modules[__name__]
    return sys.modules[__name__] if os.environ.get("TDBG_NO_KERNEL") else _scanning


def checksum(data: Bytes) -> int:
    """CRC-32C, masked as TFRecord has it."""
    crc, table = 0xFFFFFFFF, _table()
    for byte in data:
        crc = table[(crc ^ byte) & 255] ^ (crc >> 8)
    crc ^= 0xFFFFFFFF
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def records(data: memoryview, largest_checked: int) -> tuple[bytearray, int]:
    """The start and stop of each one's content, and where the sound ones end."""
    rows, at = bytearray(), 0
    while len(data) - at >= HEAD.size + TAIL.size:
        size, expected = HEAD.unpack_from(data, at)
        start, stop = at + HEAD.size, at + HEAD.size + size
        if checksum(data[at : at + 8]) != expected or stop + TAIL.size > len(data):
            break
        if size <= largest_checked and (checksum(data[start:stop]),) != TAIL.unpack_from(
            data, stop
        ):
            break
        rows += _SPAN.pack(start, stop)
        at = stop + TAIL.size
    return rows, at


def fields(data: memoryview, bounds: bytes, wanted: int) -> tuple[bytearray, int]:
    """The message, start and stop of each such field, and how many messages are sound."""
    rows = bytearray()
    for owner, (at, end) in enumerate(_SPAN.iter_unpack(bounds)):
        message = data[:end]
        while at < end:
            try:
                number, start, at = _field(message, at)
            except Malformed:
                return rows, owner
            if number == wanted:
                rows += _FIELD.pack(owner, start, at)
    return rows, len(bounds) // _SPAN.size


def _field(data: memoryview, at: int) -> tuple[int, int, int]:
    tag, start = wire.read_varint(data, at)
    if tag & 7 == wire.VARINT:
        stop = wire.read_varint(data, start)[1]
    elif tag & 7 == wire.SIZED:
        size, start = wire.read_varint(data, start)
        stop = start + size
    else:
        stop = start + _WIDTHS.get(tag & 7, len(data) + 1)
    if tag < 8 or stop > len(data):
        raise Malformed("a field is not valid")
    return tag >> 3, start, stop


@functools.cache
def _table() -> list[int]:
    table = list(range(256))
    for _ in range(8):
        table = [crc >> 1 ^ 0x82F63B78 * (crc & 1) for crc in table]
    return table
