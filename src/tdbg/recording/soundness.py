"""Whether a part's files are all there and unaltered, without decoding them."""

from __future__ import annotations

import contextlib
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
        yield f"the part's folder cannot be read: {error.strerror}."
        return
    yield from (f"{name} is missing." for name in written if name not in sizes)
    for name in sorted(sizes, key=sizes.__getitem__):
        if name == folder.STATUS:
            continue
        if written.get(name, sizes[name]) != sizes[name]:
            yield f"{name} is damaged: it has {sizes[name]:,} bytes, and had {written[name]:,}."
        elif name.endswith(SUFFIXES) and (most_bytes := most_bytes - sizes[name]) >= 0:
            try:
                _check(part / name)
            except FileNotFoundError:  # A live writer has thinned it away.
                pass
            except Damaged as error:
                yield str(error)


def _check(path: Path) -> None:
    if path.suffix == _VALUES:
        values.File(path).check()
    else:
        segment.read(path)


def _sizes(part: Path) -> dict[str, int]:
    """A link that leads nowhere counts as missing."""
    sizes = {}
    with os.scandir(part) as entries:
        for entry in entries:
            with contextlib.suppress(OSError):
                if not entry.name.startswith("."):
                    sizes[entry.name] = entry.stat().st_size
    return sizes
