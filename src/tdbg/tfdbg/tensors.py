"""TensorProto, to and from arrays."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tdbg.model.dtypes import NUMPY_DTYPES, Array
from tdbg.model.dumps import Contents, Header
from tdbg.tfdbg import wire
from tdbg.tfdbg.wire import BOOL, BYTES, INT, Bytes, Malformed, field, optional, repeated

LARGEST_BYTES = 2**32
_MOST_REPEATS = 2**24  # elements that a short list stands for, if they differ
_MOST_DIMENSIONS = 32
_REFERENCE = 100  # added to the number of a type

_TYPES = """
    float32 float64 int32 uint8 int16 int8 string complex64 int64 bool qint8 quint8 qint32 bfloat16
    qint16 quint16 uint16 complex128 float16 resource variant uint32 uint64 float8_e5m2
    float8_e4m3fn float8_e4m3fnuz float8_e4m3b11fnuz float8_e5m2fnuz int4 uint4 int2 uint2
"""
DTYPES = dict(enumerate(_TYPES.split(), 1))
DTYPE_NUMBERS = {name: number for number, name in DTYPES.items()}

_FLOAT8 = 18
_FIXED = {5: "<f4", 9: "<f4", 6: "<f8", 12: "<f8"}
_VARINTS = (7, 10, 11, 13, 16, 17)


@dataclass(slots=True)
class Dim:
    size: int = field(1, INT)


@dataclass(slots=True)
class Shape:
    dim: list[Dim] = repeated(2, Dim)
    unknown_rank: bool = field(3, BOOL)


@dataclass(slots=True)
class TensorProto:
    """The fields that tfdbg writes. `decode` reads the lists of numbers too."""

    dtype: int = field(1, INT)
    tensor_shape: Shape | None = optional(2, Shape)
    tensor_content: Bytes = field(4, BYTES)
    string_val: list[Bytes] = repeated(8, BYTES)


def dtype_name(number: int) -> str:
    return DTYPES.get(number - _REFERENCE * (number > _REFERENCE), f"type {number}")


def numpy_dtype(name: str) -> np.dtype[Any] | None:
    """None if its elements have no meaning outside TensorFlow. A quantized type is its integers."""
    if name == "string":
        return np.dtype(object)
    if (plain := name.removeprefix("q")) in NUMPY_DTYPES:
        return NUMPY_DTYPES[plain]
    if name not in DTYPE_NUMBERS or name in ("resource", "variant"):
        return None
    import ml_dtypes

    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


def header(data: Bytes) -> Header:
    """The start of the message is enough, up to the first byte of its values."""
    dtype, shape, has_values = 0, Shape(), False
    for number, wire_type, content in wire.fields(data, may_be_cut=True):
        if (number, wire_type) == (1, wire.VARINT):
            dtype = content
        elif (number, wire_type) == (2, wire.SIZED):
            shape = wire.decode(Shape, content)
        elif has_values := number > 3:
            break
    sizes = tuple(dim.size for dim in shape.dim)
    if len(sizes) > _MOST_DIMENSIONS or any(size < 0 for size in sizes):
        raise Malformed("a tensor's shape is not valid")
    name = dtype_name(dtype)
    kind = numpy_dtype(name)
    if math.prod(filter(None, sizes)) * (kind.itemsize if kind else 1) > LARGEST_BYTES:
        raise Malformed(f"a tensor of shape {list(sizes)} is beyond the limit of 4 GiB")
    return Header(name, sizes, has_values or 0 in sizes)


def decode(data: Bytes) -> Contents:
    """The array may be a view of `data`. Raises Malformed."""
    head, proto = header(data), wire.decode(TensorProto, data)
    kind, count = numpy_dtype(head.dtype), math.prod(head.shape)
    if kind is None or not head.is_initialized:
        return Contents(head, None)
    if head.dtype == "string":
        flat = _strings(proto, count)
    elif proto.tensor_content:
        if len(proto.tensor_content) != count * kind.itemsize:
            size = len(proto.tensor_content)
            raise Malformed(f"{size:,} bytes are no {head.dtype} of shape {list(head.shape)}")
        flat = np.frombuffer(proto.tensor_content, kind)
    else:
        flat = _listed(data, kind)
    return Contents(head, _filled(flat, count).reshape(head.shape))


def encode(array: Array, dtype: str | None = None) -> bytes:
    """An array of objects holds bytes."""
    name = dtype or ("string" if array.dtype == object else array.dtype.name)
    proto = TensorProto(DTYPE_NUMBERS[name], Shape([Dim(size) for size in array.shape]))
    if name == "string":
        proto.string_val = list(array.flat)
    elif array.size:
        proto.tensor_content = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
    return wire.encode(proto)


def _strings(proto: TensorProto, count: int) -> Array:
    """In `tensor_content`, all their lengths come first."""
    if not proto.tensor_content:
        return _objects(proto.string_val)
    data, at, sizes = proto.tensor_content, 0, []
    for _ in range(count):
        size, at = wire.read_varint(data, at)
        sizes.append(size)
    if at + sum(sizes) != len(data):
        raise Malformed("the lengths of a tensor's strings are wrong")
    return _objects(data[(at := at + size) - size : at] for size in sizes)


def _objects(strings: Iterable[Bytes]) -> Array:
    return np.fromiter(map(bytes, strings), object)


def _listed(data: Bytes, kind: np.dtype[Any]) -> Array:
    raw, numbers = bytearray(), list[int]()
    for number, wire_type, content in wire.fields(data):
        if number in _VARINTS and wire_type in (wire.VARINT, wire.SIZED):
            numbers += wire.unpacked(content, wire.VARINT) if wire_type else [content]
        elif (number in _FIXED or number == _FLOAT8) and wire_type != wire.VARINT:
            raw += content
    if numbers and kind.itemsize <= 8:  # Those of a narrow float are its bits.
        return np.array(numbers, "<u8").astype(f"<u{kind.itemsize}").view(kind)
    if len(raw) % kind.itemsize:
        raise Malformed("a tensor's list of numbers is cut short")
    return np.frombuffer(raw, kind)


def _filled(flat: Array, count: int) -> Array:
    """In a short list, the last value repeats."""
    if len(flat) == count:
        return flat
    if len(flat) == 1:
        return np.broadcast_to(flat, count)
    if not 0 < len(flat) < count <= _MOST_REPEATS:
        raise Malformed(f"a tensor of {count:,} elements has {len(flat):,} values")
    return np.concatenate([flat, np.broadcast_to(flat[-1:], count - len(flat))])
