"""The summaries that every step keeps, and their thinning."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tdbg.model.dtypes import Array
from tdbg.model.summary import COUNTS, ROW_DTYPE, Summary
from tdbg.recording import segment, typed

ENTRY = np.dtype([("step", "<i8"), ("name", "<i8"), ("summary", ROW_DTYPE)])
_UNDERFLOW = 1e-300


class StepRows(NamedTuple):
    """One step's summaries, end to end. It is made on the program's time, so it is kept cheap."""

    step: int
    names: tuple[str, ...]
    rows: bytes

    @property
    def size(self) -> int:
        return len(self.rows)


class History(NamedTuple):
    """Entries in the order they were made. An entry's `name` is a position in `names`."""

    names: list[str]
    entries: Array

    @property
    def size(self) -> int:
        return int(self.entries.nbytes) + sum(len(name) + 3 for name in self.names)

    def series(self, name: str) -> dict[int, Summary]:
        """One tensor's summaries, by step in rising order."""
        if name not in self.names:
            return {}
        chosen = self.entries[self.entries["name"] == self.names.index(name)]
        return dict(sorted({step: Summary(*row) for step, _, row in chosen.tolist()}.items()))


def of_steps(steps: Iterable[StepRows]) -> History:
    pieces = []
    for names, group in itertools.groupby(steps, key=lambda rows: rows.names):
        numbers, _, rows = zip(*group, strict=True)
        entries = np.empty((len(numbers), len(names)), ENTRY)
        entries["step"] = np.array(numbers)[:, None]
        entries["name"] = np.arange(len(names))
        entries["summary"] = np.frombuffer(b"".join(rows), ROW_DTYPE).reshape(entries.shape)
        pieces.append(History(list(names), entries.reshape(-1)))
    return pieces[0] if len(pieces) == 1 else merge(pieces)


def merge(histories: Iterable[History]) -> History:
    names: dict[str, int] = {}
    joined = bytearray()  # It grows in place, so no second copy of the whole is made.
    for history in histories:
        numbers = np.array([names.setdefault(n, len(names)) for n in history.names], np.int64)
        start = len(joined)
        joined += _bytes_of(history.entries)
        np.frombuffer(joined, ENTRY, offset=start)["name"] = numbers[history.entries["name"]]
    return History(list(names), np.frombuffer(joined, ENTRY))


def thin(history: History, size: int) -> History:
    """Shrink to about `size` bytes. The latest entries take half of that, and stay whole.

    Older ones are grouped into equal spans of steps. Of each span, each tensor keeps the entry
    with its lowest minimum, and the one with its highest maximum or with a non-finite element. The
    first step stays too.
    """
    if history.size <= size:
        return history
    entries = history.entries
    for_names = min(history.size - entries.nbytes, size // 2)
    room = max((size - for_names) // ENTRY.itemsize // 2, 1)
    if len(entries) <= 2 * room:
        return _without_unused_names(history.names, entries.copy())
    old = entries[:-room]
    spans = max(room // (2 * len(history.names)), 1)
    span = old["step"] // (int(old["step"].max()) // spans + 1)
    group = span * len(history.names) + old["name"]
    summary = old["summary"]
    broken = summary["nan"] + summary["neg_inf"] + summary["pos_inf"] > 0
    keep = old["step"] == old["step"].min()
    for rank in (summary["min"], np.where(broken, -np.inf, -summary["max"])):
        order = np.lexsort((rank, group))
        keep[order[np.unique(group[order], return_index=True)[1]]] = True
    kept = np.flatnonzero(keep)
    # With too many tensors for that, those named first stay, and the loss is among them.
    kept = kept[np.sort(np.argsort(old["name"][kept], kind="stable")[:room])]
    return _without_unused_names(history.names, entries[np.r_[kept, len(old) : len(entries)]])


def _bytes_of(entries: Array) -> memoryview:
    return np.ascontiguousarray(entries).view(np.uint8).data


def _without_unused_names(names: list[str], entries: Array) -> History:
    used, entries["name"] = np.unique(entries["name"], return_inverse=True)
    return History([names[number] for number in used], entries)


def write(path: Path, history: History) -> int:
    return segment.write(path, {"names": history.names}, [_bytes_of(history.entries)])


def read(path: Path) -> History:
    header, (section, *_) = segment.read(path)
    names, entries = typed.decode(list[str], header["names"]), np.frombuffer(section, ENTRY)
    if len(entries):
        steps, numbers = entries["step"], entries["name"]
        typed.require_steps(int(steps.min()), int(steps.max()))
        typed.require(numbers.min() >= 0 and numbers.max() < len(names), "a name's number")
        check_summaries(entries["summary"])
    return History(names, entries)


def check_summaries(rows: Array) -> None:
    known = rows["negative"] >= 0
    is_counted = all(((rows[name] >= 0) | ~known).all() for name in COUNTS)
    typed.require(is_counted and not (rows["variance"] < -_UNDERFLOW).any(), "a summary")
