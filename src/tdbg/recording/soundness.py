"""Whether a part's files are all there and unaltered, without decoding them."""

from __future__ import annotations

import json
import os
import struct
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from tdbg.recording import folder, segment
from tdbg.recording.segment import MALFORMED, Damaged

_VALUES = ".safetensors"


def faults(part: Path, written: Mapping[str, int], most_bytes: float) -> Iterator[str]:
    """`written` has the sizes that its writer left. Checksums are tested as far as `most_bytes` go,
    the smallest files first.
    """
    try:
        sizes = _sizes(part)
    except OSError as error:
        yield f"its folder cannot be read: {error.strerror}."
        return
    yield from (f"{name} is missing." for name in written if name not in sizes)
    for name in sorted(sizes, key=sizes.__getitem__):
        if name == folder.STATUS:
            continue
        if written.get(name, sizes[name]) != sizes[name]:
            yield f"{name} is damaged: it has {sizes[name]:,} bytes, and had {written[name]:,}."
        elif (most_bytes := most_bytes - sizes[name]) >= 0:
            try:
                (_check_values if name.endswith(_VALUES) else segment.read)(part / name)
            except FileNotFoundError:  # A live writer has thinned it away.
                pass
            except Damaged as error:
                yield str(error)


def _sizes(part: Path) -> dict[str, int]:
    sizes = {}
    with os.scandir(part) as entries:
        for entry in entries:
            if entry.name.endswith((".seg", _VALUES)) and not entry.name.startswith("."):
                try:
                    sizes[entry.name] = entry.stat().st_size
                except FileNotFoundError:
                    continue
    return sizes


def _check_values(path: Path) -> None:
    """In one reading, since opening the file for each tensor would take ten times as long."""
    try:
        data = memoryview(path.read_bytes())
        (length,) = struct.unpack_from("<Q", data)
        header, elements = json.loads(bytes(data[8 : 8 + length])), data[8 + length :]
        notes = header.pop("__metadata__")
        for key, entry in header.items():
            begin, end = entry["data_offsets"]
            if zlib.crc32(elements[begin:end]) != json.loads(notes[key])[2]:
                raise Damaged(f"{path.name} is damaged: a checksum is wrong.")
    except FileNotFoundError:
        raise
    except OSError as error:
        raise Damaged(f"{path.name} cannot be read: {error.strerror}.") from None
    except (*MALFORMED, AttributeError):
        raise Damaged(f"{path.name} is damaged: it is no safetensors file.") from None
