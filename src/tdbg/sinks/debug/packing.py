"""The events of tfdbg, in pieces, so that no tensor is copied for each message around it."""

from __future__ import annotations

import functools
import json
import math
import struct
import zlib
from collections.abc import Iterator

import numpy as np

from tdbg.model.dtypes import Array
from tdbg.model.dumps import Header, Key
from tdbg.tfdbg import events, tensors, wire
from tdbg.tfdbg.wire import Bytes

CHUNK_BYTES = 4_096_000  # which with its envelope stays below gRPC's limit of 4 MiB

_ALIGNMENT = 16
_CONTENT, _TENSOR, _VALUE, _SUMMARY = 4, 8, 1, 5  # the fields that lead from an event to the values
_WALL_TIME = struct.Struct("<Bd")
_BYTES_A_STRING = 6  # for its tag and length, at most


def head(number: int, size: int) -> bytes:
    """What precedes a field of that many bytes."""
    return wire.varint(number << 3 | wire.SIZED) + wire.varint(size)


def field(number: int, content: bytes) -> bytes:
    return head(number, len(content)) + content


def tensor(array: Array) -> Bytes:
    """As `tensors.encode`, with one copy whatever the strides."""
    start = _start(array.dtype, array.shape)
    if not array.size:
        return start
    start += head(_CONTENT, array.nbytes)
    first = -len(start) % _ALIGNMENT
    data = np.empty(first + len(start) + array.nbytes, np.uint8)[first:]
    data.data[: len(start)] = start
    data[len(start) :].view(array.dtype).reshape(array.shape)[...] = array
    return data.data.toreadonly()


def uninitialized(header: Header) -> bytes:
    shape = tensors.Shape([tensors.Dim(size) for size in header.shape])
    return wire.encode(tensors.TensorProto(tensors.DTYPE_NUMBERS[header.dtype], shape))


def tensor_event(key: Key, proto: Bytes, index: int = 0, count: int = 1) -> tuple[bytes, Bytes]:
    value = _value(*key[:4], index, count) + head(_TENSOR, len(proto))
    summary = head(_VALUE, len(value) + len(proto)) + value
    time = _WALL_TIME.pack(1 << 3 | wire.FIXED64, key.time)
    return time + head(_SUMMARY, len(summary) + len(proto)) + summary, proto


def tensor_chunks(key: Key, data: Bytes) -> Iterator[bytes]:
    """Each repeats the type and the whole shape. Strings are split between elements."""
    if len(data) <= CHUNK_BYTES:
        yield b"".join(tensor_event(key, data))
        return
    whole = wire.decode(tensors.TensorProto, data)
    contents, lists = _split(whole.tensor_content), _grouped(whole.string_val)
    parts = [(content, list[Bytes]()) for content in contents] + [(b"", each) for each in lists]
    for index, part in enumerate(parts):
        proto = wire.encode(tensors.TensorProto(whole.dtype, whole.tensor_shape, *part))
        yield b"".join(tensor_event(key, proto, index, len(parts)))


def graph_event(graph: Bytes, time: int) -> bytes:
    return wire.encode(events.Event(time, graph_def=graph))


def graph_chunks(graph: bytes, device: str, time: int) -> Iterator[bytes]:
    parts, name = _split(graph), f"{graph_hash(graph)},{device},{time}"
    for index, part in enumerate(parts):
        yield graph_event(f"{name}|{index}|{len(parts)}|".encode() + part, time)


def graph_hash(graph: bytes) -> int:
    return zlib.crc32(graph) << 32 | zlib.adler32(graph)


def metadata_event(text: str, time: int) -> bytes:
    return wire.encode(events.Event(time, log_message=events.LogMessage(text)))


@functools.lru_cache(maxsize=4096)
def _start(dtype: np.dtype, shape: tuple[int, ...]) -> bytes:
    return uninitialized(Header(dtype.name, shape, False))


@functools.lru_cache(maxsize=2**13)
def _value(device: str, node: str, slot: int, debug_op: str, index: int, count: int) -> bytes:
    facts = {"device": device, "outputSlot": slot, "numChunks": count, "chunkIndex": index}
    about = events.SummaryMetadata(events.PluginData(events.PLUGIN, json.dumps(facts).encode()))
    return wire.encode(events.SummaryValue(node, f"{node}:{slot}:{debug_op}", metadata=about))


def _split(data: Bytes) -> list[Bytes]:
    view = memoryview(data)
    count = math.ceil(len(view) / CHUNK_BYTES)
    return [view[at * CHUNK_BYTES : (at + 1) * CHUNK_BYTES] for at in range(count)]


def _grouped(strings: list[Bytes]) -> list[list[Bytes]]:
    groups: list[list[Bytes]] = []
    room = 0
    for string in strings:
        if (size := len(string) + _BYTES_A_STRING) > room:
            groups.append([])
            room = CHUNK_BYTES
        groups[-1].append(string)
        room -= size
    return groups
