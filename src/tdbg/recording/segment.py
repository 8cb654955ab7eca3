"""The file that everything but values is stored in: a JSON header and binary sections."""

from __future__ import annotations

import contextlib
import io
import itertools
import json
import os
import struct
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tdbg.errors import UsageError
from tdbg.recording import folder, typed
from tdbg.recording.folder import FORMAT
from tdbg.version import VERSION

_MAGIC = b"tdbg\x00seg"
_PREAMBLE = struct.Struct("<8sIII")  # magic, format, CRC-32 of the rest, length of the header
_LARGEST_FILE = 2**32
LARGEST_CONTENT = 2**28  # of a header, or of a section once it is inflated
_DEEPEST = 100  # lists and objects within each other
_NO_MARKS = bytes(set(range(256)) - set(b'"[]{}'))
_AS_RISES = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_JOINED_BYTES = 2**23  # beyond which a second copy in memory would matter
_JSON = json.JSONEncoder(separators=(",", ":"), check_circular=False)

# What decoding raises for content that has the right checksum and the wrong shape.
MALFORMED = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    OverflowError,
    RecursionError,
    zlib.error,
    struct.error,
)


class Damaged(UsageError):
    """A file of a recording cannot be read."""


class Segment(NamedTuple):
    header: Any
    sections: list[memoryview]


def dump_json(value: Any) -> bytes:
    return _JSON.encode(value).encode()


def load_json(deflated: bytes | memoryview) -> Any:
    return parse_json(inflate(deflated))


def parse_json(text: bytes) -> Any:
    """Python would parse what is too deep for any code that walks it afterwards."""
    unescaped = text.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in text else text
    marks = unescaped.translate(_AS_RISES, _NO_MARKS).replace(b'""', b"")
    if len(marks) > _DEEPEST:
        rises = np.frombuffer(b"".join(marks.split(b'"')[::2]), np.int8)
        if rises.cumsum(dtype=np.int8).max(initial=0) > _DEEPEST:  # It wraps only beyond that.
            raise ValueError(f"its JSON is nested more than {_DEEPEST} deep")
    return json.loads(text.decode())


def deflate(data: bytes) -> bytes:
    return zlib.compress(data, 1)


def inflate(data: bytes | memoryview, most: int = LARGEST_CONTENT) -> bytes:
    stream = zlib.decompressobj()
    content = stream.decompress(data, most + 1)
    if len(content) > most:
        raise ValueError(f"a section inflates to more than {most // 2**20:,} MiB")
    if not stream.eof:
        raise ValueError("a section is cut short")
    return content


@contextlib.contextmanager
def decoding(path: Path) -> Iterator[None]:
    """Names the file in whatever its reading raises.

    FileNotFoundError passes, as a live writer may have thinned it away.
    """
    try:
        yield
    except FileNotFoundError:
        raise
    except OSError as error:
        raise Damaged(f"{path.name} cannot be read: {error.strerror}.") from None
    except MALFORMED as error:
        raise Damaged(complaint(path.name, error)) from None


def complaint(subject: str, error: Exception, verb: str = "is") -> str:
    """A sentence on one of `MALFORMED`."""
    if isinstance(error, typed.Unknown):
        return f"{subject} cannot be read: tdbg {VERSION} does not know {error}. Upgrade tdbg."
    # A plain ValueError says what is wrong. Others speak of our own code.
    why = str(error)[:200] if type(error) is ValueError else "its content is not valid"
    return f"{subject} {verb} damaged: {why}."


def check_stamp(path: Path, stamp: object) -> None:
    """A whole file in the place of another has the right checksum."""
    (mark, name), own = str(stamp).rpartition("/")[::2], folder.mark_of(path.parent)
    if name != path.name:
        raise ValueError("it was written under another name")
    if own and mark != own:
        raise ValueError("it was written by another process")


def stamp_of(path: Path) -> str:
    return f"{folder.mark_of(path.parent)}/{path.name}"


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[io.FileIO]:
    """Give a draft to write, which then takes the place of `path` whole or not at all."""
    draft = path.with_name(f".{path.name}.tmp")
    try:
        # Unbuffered, or a child that is forked meanwhile could write the buffer once more.
        with io.FileIO(draft, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            yield file
        os.replace(draft, path)
    except BaseException:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise


def write_all(file: io.FileIO, data: bytes | memoryview) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]


def write(path: Path, header: Any, sections: Sequence[bytes | memoryview] = ()) -> int:
    """Write a segment and return its size."""
    lengths = [len(section) for section in sections]
    head = dump_json({"file": stamp_of(path), "header": header, "sections": lengths})
    # In one piece, as each call that lets go of the GIL costs two switches of thread.
    size = len(head) + sum(map(len, sections))
    pieces = [b"".join([head, *sections])] if size < _JOINED_BYTES else [head, *sections]
    checksum = 0
    for piece in pieces:
        checksum = zlib.crc32(piece, checksum)
    with replacing(path) as file:
        for piece in (_PREAMBLE.pack(_MAGIC, FORMAT, checksum, len(head)), *pieces):
            write_all(file, piece)
    return _PREAMBLE.size + size


def read(path: Path) -> Segment:
    with decoding(path), folder.open_file(path) as file:
        size, preamble = os.fstat(file.fileno()).st_size, file.read(_PREAMBLE.size)
        if len(preamble) < _PREAMBLE.size or not preamble.startswith(_MAGIC):
            raise ValueError("it is cut short or is no segment")
        _, version, checksum, length = _PREAMBLE.unpack(preamble)
        if version > FORMAT:
            raise Damaged(
                f"{path.name} has format {version}, and tdbg {VERSION} reads up to format "
                f"{FORMAT}. Upgrade tdbg to read it."
            )
        if size > _LARGEST_FILE or length > LARGEST_CONTENT:
            raise ValueError("it is larger than a segment may be")
        body = memoryview(file.readall())
        if version != FORMAT or zlib.crc32(body) != checksum or length > len(body):
            raise ValueError("its checksum is wrong")
        head = parse_json(bytes(body[:length]))
        check_stamp(path, head["file"])
        bounds = [*itertools.accumulate(head["sections"], initial=length)]
        if bounds != sorted(bounds) or bounds[-1] != len(body):
            raise ValueError("its sections do not fill it")
        return Segment(head["header"], [body[a:b] for a, b in itertools.pairwise(bounds)])
