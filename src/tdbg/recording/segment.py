"""The file that everything but values is stored in: a JSON header and binary sections."""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import struct
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tdbg.errors import UsageError
from tdbg.recording.folder import FORMAT

_MAGIC = b"tdbg\x00seg"
_PREAMBLE = struct.Struct("<8sIII")  # magic, format, CRC-32 of the rest, length of the header
_LARGEST_SECTION = 2**31

# What decoding raises for content that has the right checksum and the wrong shape.
MALFORMED = (ValueError, KeyError, IndexError, TypeError, RecursionError, zlib.error, struct.error)


class Damaged(UsageError):
    """A file of a recording cannot be read."""


class Segment(NamedTuple):
    header: Any
    sections: list[memoryview]


def dump_json(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":"), check_circular=False).encode()


def deflate(data: bytes) -> bytes:
    return zlib.compress(data, 1)


def inflate(data: bytes | memoryview) -> bytes:
    stream = zlib.decompressobj()
    content = stream.decompress(data, _LARGEST_SECTION)
    if not stream.eof:
        raise ValueError("a section is cut short or too large")
    return content


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a draft to write, which then takes the place of `path` whole or not at all."""
    draft = path.with_name(f".{path.name}.tmp")
    try:
        yield draft
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def write(path: Path, header: Any, sections: Sequence[bytes] = ()) -> int:
    """Write a segment and return its size."""
    head = dump_json({"header": header, "sections": [len(section) for section in sections]})
    checksum = zlib.crc32(head)
    for section in sections:
        checksum = zlib.crc32(section, checksum)
    with replacing(path) as draft, open(draft, "wb") as file:
        file.write(_PREAMBLE.pack(_MAGIC, FORMAT, checksum, len(head)))
        file.writelines([head, *sections])
        return file.tell()


def read(path: Path) -> Segment:
    """Read a segment. FileNotFoundError passes, as a live writer may have thinned it away."""
    try:
        data = memoryview(path.read_bytes())
        magic, version, checksum, length = _PREAMBLE.unpack_from(data)
        body = data[_PREAMBLE.size :]
        if magic != _MAGIC or version != FORMAT or zlib.crc32(body) != checksum:
            raise Damaged(f"{path.name} is damaged: its checksum is wrong.")
        head = json.loads(bytes(body[:length]))
        bounds = itertools.accumulate(head["sections"], initial=length)
        return Segment(head["header"], [body[a:b] for a, b in itertools.pairwise(bounds)])
    except FileNotFoundError:
        raise
    except OSError as error:
        raise Damaged(f"{path.name} cannot be read: {error.strerror}.") from None
    except MALFORMED:
        raise Damaged(f"{path.name} is damaged: it is cut short or is no segment.") from None
