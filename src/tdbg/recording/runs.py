"""The outputs of debug ops in a part: those that `--dump` asked for, or that a client sent."""

from __future__ import annotations

import collections
import functools
import hashlib
import itertools
import zlib
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from tdbg.model.dumps import IDENTITY, Contents, Dump, Header, Key, Run, RunFacts
from tdbg.recording import segment, typed
from tdbg.recording.segment import Damaged
from tdbg.tfdbg import metadata, tensors
from tdbg.tfdbg.files import LARGEST_MESSAGE
from tdbg.tfdbg.wire import Bytes

_BYTES_A_FILE = 2**20  # To read one tensor is to read its file.
_PAGE_BYTES = 4096  # A file takes at least that much of a disk, and a long run makes many.


class Piece(NamedTuple):
    """What one file adds to a run."""

    number: int
    run: _StoredRun


class _Row(NamedTuple):
    """A dump in a run's index: its `Key`, its `Header`, and where it lies."""

    device: str
    node: str
    slot: int
    debug_op: str
    time: int
    dtype: str
    shape: tuple[int, ...]
    is_initialized: bool
    file: str
    section: int
    size: int


class Writer:
    """Keeps a part's runs within a budget, by dropping the oldest. It is not thread-safe."""

    def __init__(self, part: Path, max_bytes: int) -> None:
        self._part, self._max_bytes = part, max_bytes
        self.size = self.dropped_runs = self.dropped_dumps = 0
        self._serials = itertools.count()
        self._files: dict[int, dict[str, int]] = {}  # with their sizes, by run
        self._shared: dict[str, int] = {}
        self._users: dict[str, set[int]] = collections.defaultdict(set)
        self._uses: dict[int, set[str]] = collections.defaultdict(set)

    def add(
        self,
        number: int,
        facts: RunFacts,
        graphs: Mapping[str, bytes],
        traceback: bytes | None,
        dumps: Iterable[tuple[Key, Bytes]],
        *,
        is_complete: bool,
    ) -> None:
        """More of the run with that number. Each dump comes with its TensorProto."""
        files, rows = self._files.setdefault(number, {}), []
        names = {device: self._share(number, graph) for device, graph in graphs.items()}
        traceback_name = traceback and self._share(number, traceback)
        for batch in _batches(dumps):
            if not self._make_room(sum(len(data) for _, data in batch), number):
                self.dropped_dumps += len(batch)
                is_complete = False
                continue
            name = f"dumps-{next(self._serials):012d}.seg"
            self._write(files, name, {}, [data for _, data in batch])
            for at, (key, data) in enumerate(batch):
                rows.append([*key, *tensors.header(data), name, at, len(data)])
        header = {
            "number": number,
            "facts": metadata.encode(facts),
            "graphs": names,
            "traceback": traceback_name or None,
            "is_complete": is_complete,
        }
        index = segment.deflate(segment.dump_json(rows))
        self._make_room(max(len(index), _PAGE_BYTES), number)
        self._write(files, f"run-{next(self._serials):012d}.seg", header, [index])

    def shrink(self, max_bytes: int) -> None:
        """The latest run stays, whatever its size."""
        self._max_bytes = max_bytes
        while self.size > max_bytes and len(self._files) > 1:
            self._drop(next(iter(self._files)))

    def clear(self) -> None:
        """Removes all runs, which do not count as dropped."""
        while self._files:
            self._drop(next(iter(self._files)))
        self.dropped_runs = 0

    def _share(self, number: int, data: bytes) -> str:
        name = f"graph-{hashlib.sha256(data).hexdigest()[:24]}.seg"
        self._users[name].add(number)
        self._uses[number].add(name)
        if name not in self._shared:
            self._write(self._shared, name, {}, [segment.deflate(data)])
        return name

    def _write(
        self, sizes: dict[str, int], name: str, header: object, sections: Sequence[Bytes]
    ) -> None:
        sizes[name] = max(segment.write(self._part / name, header, sections), _PAGE_BYTES)
        self.size += sizes[name]

    def _make_room(self, size: int, keep: int) -> bool:
        if size + sum(self._files[keep].values()) > self._max_bytes:
            return False
        while self.size + size > self._max_bytes and len(self._files) > 1:
            self._drop(next(number for number in self._files if number != keep))
        return self.size + size <= self._max_bytes

    def _drop(self, number: int) -> None:
        files = self._files.pop(number)
        for name in self._uses.pop(number, ()):
            self._users[name].discard(number)
            if not self._users[name]:
                del self._users[name]
                files[name] = self._shared.pop(name, 0)
        for name in sorted(files, reverse=True):  # An index goes before what it names.
            (self._part / name).unlink(missing_ok=True)
        self.size -= sum(files.values())
        self.dropped_runs += 1


def _batches(dumps: Iterable[tuple[Key, Bytes]]) -> Iterable[list[tuple[Key, Bytes]]]:
    batch: list[tuple[Key, Bytes]] = []
    size = 0
    for dump in dumps:
        if batch and size + len(dump[1]) > _BYTES_A_FILE:
            yield batch
            batch, size = [], 0
        batch.append(dump)
        size += len(dump[1])
    if batch:
        yield batch


@dataclass(slots=True)
class _Stored:
    key: Key
    size: int
    _header: Header
    _path: Path
    _section: int

    def header(self) -> Header:
        return self._header

    def contents(self) -> Contents:
        with segment.decoding(self._path):
            contents = tensors.decode(_sections(self._path)[self._section])
            typed.require(contents.header == self._header, "a tensor's type or shape")
            return contents


class _StoredRun(Run):
    """Its dumps are listed only when they are asked for, as a part may hold millions."""

    def __init__(self, facts: RunFacts, is_complete: bool, path: Path, index: bytes) -> None:
        self.facts, self.is_complete, self.graphs = facts, is_complete, {}
        self.indexes: tuple[tuple[Path, bytes], ...] = ((path, index),)

    def __getattr__(self, name: str) -> Any:
        return _listed(self.indexes) if name == "dumps" else object.__getattribute__(self, name)

    @property
    def has_values(self) -> bool:
        word = segment.dump_json(IDENTITY)
        return any(word in _index(path, index) for path, index in self.indexes)

    @property
    def stamp(self) -> Hashable:
        return tuple(zlib.crc32(index) for _, index in self.indexes)


def read(path: Path) -> Piece:
    header, (index, *_) = segment.read(path)
    typed.require_steps(number := typed.decode(int, header["number"]))
    run = _StoredRun(
        metadata.decode(header["facts"]), bool(header["is_complete"]), path, bytes(index)
    )
    # `with_name` refuses a name with a slash.
    for device, name in header["graphs"].items():
        run.graphs[device] = functools.partial(_inflated, path.with_name(name))
    if header["traceback"]:
        run.traceback = functools.partial(_inflated, path.with_name(header["traceback"]))
    return Piece(number, run)


def merged(pieces: Iterable[Piece]) -> dict[int, Run]:
    """By number. Of the pieces, in the order of their files, the last has the say."""
    runs: dict[int, _StoredRun] = {}
    for number, piece in pieces:
        if (earlier := runs.get(number)) is not None:
            piece.indexes = earlier.indexes + piece.indexes
            piece.graphs = earlier.graphs | piece.graphs
            piece.traceback = piece.traceback or earlier.traceback
        runs[number] = piece
    return dict(sorted(runs.items()))


@functools.lru_cache(maxsize=8)
def _listed(indexes: tuple[tuple[Path, bytes], ...]) -> list[Dump]:
    dumps: list[Dump] = []
    for path, index in indexes:
        place = functools.cache(path.with_name)
        with segment.decoding(path):
            for row in typed.decode(list[_Row], segment.load_json(index)):
                key, head = Key(*row[:5]), Header(*row[5:8])
                dumps.append(_Stored(key, row.size, head, place(row.file), row.section))
    return sorted(dumps, key=lambda dump: dump.key.time)


def _index(path: Path, deflated: bytes) -> bytes:
    with segment.decoding(path):
        return segment.inflate(deflated)


def _inflated(path: Path) -> bytes:
    with segment.decoding(path):
        return segment.inflate(_sections(path)[0], LARGEST_MESSAGE)


def _sections(path: Path) -> list[memoryview]:
    try:
        return _recently_read(path, path.stat().st_mtime_ns)
    except FileNotFoundError:
        raise Damaged(f"{path.name} is missing: it may have been thinned away.") from None


@functools.lru_cache(maxsize=2)
def _recently_read(path: Path, modified: int) -> list[memoryview]:
    return segment.read(path).sections
