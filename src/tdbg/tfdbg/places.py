"""Telling a folder that tfdbg wrote from any other, by names alone."""

from __future__ import annotations

import os
from typing import NamedTuple

OF_WRAPPER = "run_"  # DumpingDebugWrapperSession makes such a folder for each run.
PREFIX = "_tfdbg_"  # of the names in version 1 that are no node's
METADATA, DEVICE, GRAPH = (f"{PREFIX}{kind}_" for kind in ("core_metadata", "device", "graph"))
_V1, _V2 = (METADATA, DEVICE), "tfdbg_events."
_MOST_STRANGERS = 64  # folders that are looked into in vain


class Found(NamedTuple):
    """In version 1, `names` are folders, with "" for the folder itself. In 2, they are files."""

    version: int
    names: list[str]


def find(path: str | os.PathLike[str]) -> Found | None:
    names = _listing(path)
    if events := [name for name in names if name.startswith(_V2)]:
        return Found(2, events)
    found, strangers = [""] * any(name.startswith(_V1) for name in names), 0
    for name in sorted(names, key=lambda name: not name.startswith(OF_WRAPPER)):
        inner = os.path.join(path, name)
        if name.startswith(_V1) or os.path.islink(inner) or not os.path.isdir(inner):
            continue
        if any(each.startswith(_V1) for each in _listing(inner)):
            found.append(name)
        elif not name.startswith(OF_WRAPPER) and (strangers := strangers + 1) > _MOST_STRANGERS:
            break
    return Found(1, found) if found else None


def _listing(path: str | os.PathLike[str]) -> list[str]:
    try:
        return sorted(os.listdir(path))
    except OSError:
        return []
