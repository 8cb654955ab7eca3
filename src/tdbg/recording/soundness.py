"""Whether a part's files are all there and unaltered, without decoding them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from tdbg.recording import folder, segment, values
from tdbg.recording.segment import Damaged

_VALUES = ".safetensors"
SUFFIXES = (".seg", _VALUES)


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
            if entry.name.endswith(SUFFIXES) and not entry.name.startswith("."):
                try:
                    sizes[entry.name] = entry.stat().st_size
                except FileNotFoundError:
                    continue
    return sizes


def _check_values(path: Path) -> None:
    try:
        values.File(path).check()
    except Damaged:
        path.lstat()  # It may have been thinned away since it was opened.
        raise
