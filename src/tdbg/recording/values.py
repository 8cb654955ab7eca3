"""Tensors' elements, in safetensors files."""

from __future__ import annotations

import contextlib
import io
import json
import math
import struct
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open

from tdbg.model.dtypes import ITEMSIZES, NUMPY_DTYPES, Array
from tdbg.recording import folder, segment, typed
from tdbg.recording.segment import Damaged, dump_json, replacing, write_all

# safetensors' NumPy interface lacks the other types. They are stored as their bytes.
_NATIVE = {"bool": "BOOL"} | {
    f"{kind}{bits}": f"{kind[0].upper()}{bits}"
    for kind in ("float", "int", "uint")
    for bits in (8, 16, 32, 64)
}
_STAMP = "file"  # in the metadata
_PIECE_BYTES = 2**20
_LONGEST_CHECKSUM = 2**32 - 1
# The checksum so far is noted after each page, so that a page can be checked without the others.
_PAGE_BYTES = 2**15


def tensor_key(serial: int, position: int) -> str:
    return f"{serial}/tensor/{position}"


def random_key(serial: int, position: int) -> str:
    return f"{serial}/random/{position}"


def write(path: Path, arrays: Mapping[str, Array]) -> int:
    """Written from where the elements lie: the library's writer would copy them all, twice."""
    # The widest type comes first, so that each tensor is aligned.
    ordered = dict(sorted(arrays.items(), key=lambda item: -item[1].itemsize))
    longest = {key: [_LONGEST_CHECKSUM] * _pages(array.nbytes) for key, array in ordered.items()}
    length = -(-len(_header(path, ordered, longest)) // 8) * 8
    with replacing(path) as file:
        file.seek(8 + length)
        checksums = {key: _write_elements(file, array) for key, array in ordered.items()}
        size = file.tell()
        file.seek(0)
        write_all(file, struct.pack("<Q", length) + _header(path, ordered, checksums).ljust(length))
    return size


def checksum_bytes(size: int) -> int:
    """What the header takes for the pages of a tensor of this many bytes."""
    return 8 * _pages(size) + 64 if size > _PAGE_BYTES else 0


def _pages(size: int) -> int:
    return max(-(-size // _PAGE_BYTES), 1)


def _header(path: Path, arrays: Mapping[str, Array], checksums: Mapping[str, list[int]]) -> bytes:
    notes = {_STAMP: segment.stamp_of(path)}
    header: dict[str, Any] = {"__metadata__": notes}
    offset = 0
    for key, array in arrays.items():
        dtype = array.dtype.name
        notes[key] = json.dumps([dtype, array.shape, checksums[key][-1]])
        if len(checksums[key]) > 1:
            notes[f"{key}/checksums"] = np.array(checksums[key], "<u4").tobytes().hex()
        header[key] = _entry(dtype, list(array.shape), offset, offset := offset + array.nbytes)
    return dump_json(header)


def _entry(dtype: str, shape: list[int], begin: int, end: int) -> dict[str, Any]:
    return {
        "dtype": _NATIVE.get(dtype, "U8"),
        "shape": shape if dtype in _NATIVE else [end - begin],
        "data_offsets": [begin, end],
    }


def _write_elements(file: io.FileIO, array: Array) -> list[int]:
    """Gives the checksum up to the end of each page."""
    checksums, room = [0], _PAGE_BYTES
    for piece in _pieces(array):
        data = piece.reshape(-1).view(np.uint8).data
        write_all(file, data)
        while data.nbytes:
            if not room:
                checksums.append(checksums[-1])
                room = _PAGE_BYTES
            taken, data = data[:room], data[room:]
            checksums[-1] = zlib.crc32(taken, checksums[-1])
            room -= taken.nbytes
    return checksums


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
    """A file whose header is parsed once. It is not kept open, as a job has thousands."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with segment.decoding(path):
            folder.open_file(path).close()
            try:
                with safe_open(path, "np") as file:  # It checks that the header fits the file.
                    self.keys, notes = list(file.keys()), file.metadata()
            except SafetensorError:
                raise ValueError("it is no safetensors file") from None
            segment.check_stamp(path, notes[_STAMP])
            if not all(key in notes for key in self.keys):
                raise ValueError("a tensor in it has no checksum")
        self._header: tuple[int, dict[str, Any]] | None = None

    def read(self, key: str) -> Array:
        with _reading(self.path) as file:
            found = self._find(file, key)
            return self._bytes(file, found).view(found.numpy_dtype).reshape(found.shape)

    def check(self) -> None:
        """In one opening, since one for each tensor would take ten times as long."""
        with _reading(self.path) as file:
            for key in self.keys:
                self._bytes(file, self._find(file, key))

    def paged(self, key: str) -> Paged | None:
        """None if the tensor has no more than one checksum."""
        with _reading(self.path) as file:
            found = self._find(file, key)
            if found.pages is None:
                return None
            checksums = [0, *np.frombuffer(bytes.fromhex(found.pages), "<u4").tolist()]
            if len(checksums) != _pages(found.size) + 1:
                raise ValueError("the sizes disagree")
            return Paged(self.path, found.offset, found.shape, found.numpy_dtype, checksums)

    def _bytes(self, file: io.FileIO, found: _Stored) -> Array:
        return _checked(_read_bytes(file, found.offset, found.size), 0, found.checksum)

    def _find(self, file: io.FileIO, key: str) -> _Stored:
        """No checksum covers the header, but it says everything twice."""
        start, header = self._header = self._header or _read_header(file)
        notes, (begin, end) = header["__metadata__"], header[key]["data_offsets"]
        dtype, shape, checksum = typed.decode(tuple[str, list[int], int], json.loads(notes[key]))
        size = math.prod(shape) * ITEMSIZES[dtype] if dtype in ITEMSIZES else end - begin
        if header[key] != _entry(dtype, shape, begin, end) or size != end - begin:
            raise ValueError("the sizes disagree")
        pages = notes.get(f"{key}/checksums")
        return _Stored(dtype, tuple(shape), start + begin, size, checksum, pages)


class _Stored(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    offset: int
    size: int
    checksum: int
    pages: str | None

    @property
    def numpy_dtype(self) -> np.dtype[Any]:
        if self.dtype not in NUMPY_DTYPES:
            raise typed.Unknown(f"the type {self.dtype!r:.60}")
        return NUMPY_DTYPES[self.dtype]


@dataclass(frozen=True, eq=False)
class Paged:
    """A stored tensor, of which only the pages that are asked for are read and checked.

    A position counts its elements in row-major order.
    """

    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    checksums: list[int]  # before each page, and after the last

    def at(self, positions: Array) -> Array:
        pages, places = np.divmod(positions, _PAGE_BYTES // self.dtype.itemsize)
        found = np.empty(positions.shape, self.dtype)
        with _reading(self.path) as file:
            for page in set(pages.reshape(-1).tolist()):
                found[pages == page] = self._read(file, page, page + 1)[places[pages == page]]
        return found

    def span(self, start: int, stop: int) -> Array:
        per_page = _PAGE_BYTES // self.dtype.itemsize
        first, skipped = divmod(start, per_page)
        with _reading(self.path) as file:
            return self._read(file, first, -(-stop // per_page))[skipped:][: stop - start]

    def _read(self, file: io.FileIO, first: int, stop: int) -> Array:
        begin = first * _PAGE_BYTES
        end = min(stop * _PAGE_BYTES, math.prod(self.shape) * self.dtype.itemsize)
        raw = _read_bytes(file, self.offset + begin, end - begin)
        return _checked(raw, self.checksums[first], self.checksums[stop]).view(self.dtype)


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[io.FileIO]:
    try:
        with segment.decoding(path), folder.open_file(path) as file:
            yield file
    except FileNotFoundError:
        raise Damaged(f"{path.name} is missing.") from None


def _checked(raw: Array, before: int, after: int) -> Array:
    if zlib.crc32(raw.data, before) != after:
        raise ValueError("the checksum of a tensor in it is wrong")
    return raw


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
