"""Tensors' elements, in safetensors files."""

from __future__ import annotations

import io
import json
import struct
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from tdbg.model.dtypes import NUMPY_DTYPES, Array
from tdbg.recording.segment import MALFORMED, Damaged, dump_json, replacing, write_all

# safetensors' NumPy interface lacks the other types. They are stored as their bytes.
_NATIVE = {"bool": "BOOL"} | {
    f"{kind}{bits}": f"{kind[0].upper()}{bits}"
    for kind in ("float", "int", "uint")
    for bits in (8, 16, 32, 64)
}
_PIECE_BYTES = 2**20
_LONGEST_CHECKSUM = 2**32 - 1


def tensor_key(serial: int, position: int) -> str:
    return f"{serial}/tensor/{position}"


def random_key(serial: int, position: int) -> str:
    return f"{serial}/random/{position}"


def write(path: Path, arrays: Mapping[str, Array]) -> int:
    """Written from where the elements lie: the library's writer would copy them all, twice."""
    # The widest type comes first, so that each tensor is aligned.
    ordered = dict(sorted(arrays.items(), key=lambda item: -item[1].itemsize))
    length = -(-len(_header(ordered, dict.fromkeys(ordered, _LONGEST_CHECKSUM))) // 8) * 8
    with replacing(path) as file:
        file.seek(8 + length)
        checksums = {key: _write_elements(file, array) for key, array in ordered.items()}
        size = file.tell()
        file.seek(0)
        write_all(file, struct.pack("<Q", length) + _header(ordered, checksums).ljust(length))
    return size


def _header(arrays: Mapping[str, Array], checksums: Mapping[str, int]) -> bytes:
    notes: dict[str, str] = {}
    header: dict[str, Any] = {"__metadata__": notes}
    offset = 0
    for key, array in arrays.items():
        dtype = array.dtype.name
        notes[key] = json.dumps([dtype, array.shape, checksums[key]])
        header[key] = {
            "dtype": _NATIVE.get(dtype, "U8"),
            "shape": array.shape if dtype in _NATIVE else [array.nbytes],
            "data_offsets": [offset, offset := offset + array.nbytes],
        }
    return dump_json(header)


def _write_elements(file: io.FileIO, array: Array) -> int:
    checksum = 0
    for piece in _pieces(array):
        data = piece.reshape(-1).view(np.uint8).data
        checksum = zlib.crc32(data, checksum)
        write_all(file, data)
    return checksum


def _pieces(array: Array) -> Iterator[Array]:
    """The elements in C order, with no more than a piece copied at a time."""
    if array.flags.c_contiguous or array.nbytes <= _PIECE_BYTES:
        yield np.ascontiguousarray(array)
    elif len(array) == 1:
        yield from _pieces(array[0])
    else:
        rows = max(_PIECE_BYTES * len(array) // array.nbytes, 1)
        for start in range(0, len(array), rows):
            yield from _pieces(array[start : start + rows])


class File:
    """A file whose header is parsed once. It is not kept open, as its writer may thin it away."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with safe_open(path, "np") as file:  # It checks that the header fits the file.
                self.keys = list(file.keys())
        except (SafetensorError, OSError):
            raise Damaged(f"{path.name} is damaged: it is no safetensors file.") from None
        self._header: tuple[int, dict[str, Any]] | None = None

    def read(self, key: str) -> Array:
        try:
            with io.FileIO(self.path) as file:
                start, header = self._header = self._header or _read_header(file)
                dtype, shape, checksum = json.loads(header["__metadata__"][key])
                begin, end = header[key]["data_offsets"]
                raw = _read_bytes(file, start + begin, end - begin)
            if zlib.crc32(raw.data) == checksum:
                array: Array = raw.view(NUMPY_DTYPES[dtype]).reshape(shape)
                return array
        except (OSError, *MALFORMED):
            pass
        raise Damaged(f"{self.path.name} is damaged: the checksum of a tensor in it is wrong.")


def read(path: Path, key: str) -> Array:
    return File(path).read(key)


def _read_header(file: io.FileIO) -> tuple[int, dict[str, Any]]:
    """Where the elements start, and the header."""
    (length,) = struct.unpack("<Q", file.read(8))
    return 8 + length, json.loads(_read_bytes(file, 8, length).tobytes())


def _read_bytes(file: io.FileIO, start: int, count: int) -> Array:
    if start + count > file.seek(0, io.SEEK_END):
        raise ValueError("the file is too short")
    raw = np.empty(count, np.uint8)
    file.seek(start)
    rest = raw.data
    while rest.nbytes:  # One read gives at most 2 GB.
        if not (got := file.readinto(rest)):
            raise ValueError("the file is too short")
        rest = rest[got:]
    return raw
