"""`file://FOLDER`: the files of tfdbg's version 1."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import io
import itertools
import os
import re
import threading
from collections.abc import Iterable

from tdbg.notices import say
from tdbg.recording import segment
from tdbg.sinks.debug import packing
from tdbg.sinks.debug.parcels import Lost, Opening, Output, Sink
from tdbg.sinks.debug.union import UnionGraph
from tdbg.tfdbg import metadata, places, urls, wire
from tdbg.tfdbg.graphs import COPY_NODE, DEBUG_NODE
from tdbg.tfdbg.wire import Bytes

_DRAFT = ".draft"
# TensorFlow takes the last graph that it meets, and enters subfolders last.
_UNION = f"_all_steps/{places.GRAPH}hash0_0"
_LONGEST_PART = 180  # bytes, which leaves room for the slot, the op and the time
_RESERVED = f"{places.PREFIX}|{DEBUG_NODE}|{COPY_NODE}"
_UNSAFE = re.compile(rf"[\x00-\x1f\\%\ud800-\udfff]|^\.(?=\.?$)|^(?={_RESERVED})_")
_VALUES = (4, 8)  # the fields of a TensorProto that count towards the limit


class _DiskUsage:
    """Of the process, as in TensorFlow."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._used, self._lock = 0, threading.Lock()

    def take(self, size: int, limit: int) -> bool:
        with self._lock:
            fits = self._used + size < limit
            self._used += size * fits
            return fits


usage = _DiskUsage()
os.register_at_fork(after_in_child=usage.reset)


class FolderSink(Sink):
    """It has its folder to itself: if the one that it was given is taken, it makes one in that."""

    _opening: Opening

    def __init__(self, path: str, rank: int = 0) -> None:
        self._given, self._rank, self._limit = path, rank, urls.disk_limit()
        self._root = self._device = ""
        self._graph: object = None
        self._union = UnionGraph(safe_name)
        self._is_begun = self._is_full = False

    def begin(self, opening: Opening) -> None:
        self._opening, self._is_begun = opening, False
        if not self._is_full:  # Or the graphs alone would go on to fill the disk.
            self._write_opening()

    def send(self, output: Output) -> None:
        fields = wire.fields(output.data)
        size = sum(len(content) for number, _, content in fields if number in _VALUES)
        self._is_full = self._is_full or not usage.take(size, self._limit)
        if self._is_full:
            raise Lost(f"the limit of {self._limit:,} bytes in TFDBG_DISK_BYTES_LIMIT is reached")
        key = output.key
        name = f"{safe_name(key.node)}_{key.slot}_{key.debug_op}_{key.time}"
        self._write(f"{self._device}/{name}", packing.tensor_event(key, output.data))
        self._union.note_dump(key.node, key.slot)

    def end(self) -> None:
        if self._is_begun:
            self._write_union()

    def _write_opening(self) -> None:
        opening, graph = self._opening, self._opening.graph
        if not self._root:
            self._device = f"{places.DEVICE}{opening.device.replace('/', ',').replace(':', '_')}"
            self._root = self._claim()
        self._union.add(graph)
        self._write_union()
        if graph.nodes is not self._graph:
            data = graph.encoded()
            name = f"{self._device}/{places.GRAPH}hash{packing.graph_hash(data)}_{opening.time}"
            self._write(name, [packing.graph_event(data, opening.time)])
            self._graph = graph.nodes
        index, text = opening.facts.session_run_index, metadata.encode(opening.facts)
        name = f"{places.METADATA}sessionrun{index:014d}_{opening.time}"
        self._write(name, [packing.metadata_event(text, opening.time)])
        self._is_begun = True

    def _write_union(self) -> None:
        if self._union.has_changed:
            event = packing.graph_event(self._union.encoded(), self._opening.time)
            self._write(f"{self._device}/{_UNION}", [event])
            self._union.has_changed = False

    def _claim(self) -> str:
        """Of those that make the same folder at once, only one succeeds."""
        os.makedirs(self._given, 0o700, exist_ok=True)
        if not self._rank and not any(n.startswith(places.PREFIX) for n in os.listdir(self._given)):
            with contextlib.suppress(FileExistsError):
                os.mkdir(os.path.join(self._given, self._device), 0o700)
                return self._given
        stem = os.path.join(self._given, f"rank{self._rank}-pid{os.getpid()}")
        paths = (f"{stem}-{number}" if number else stem for number in itertools.count())
        path = next(filter(_is_newly_made, paths))
        why = "" if self._rank else f", as {self._given} has those of another run"
        say(f"dumps go to {path}{why}.")
        return path

    def _write(self, name: str, pieces: Iterable[Bytes]) -> None:
        """By way of a draft outside the device's folder, where TensorFlow reads every file."""
        draft, path = os.path.join(self._root, _DRAFT), f"{self._root}/{name}"
        try:
            with io.FileIO(draft, "w", opener=functools.partial(os.open, mode=0o600)) as file:
                for piece in pieces:
                    segment.write_all(file, piece)
            try:
                os.replace(draft, path)
            except FileNotFoundError:
                os.makedirs(os.path.dirname(path), 0o700)
                os.replace(draft, path)
        except OSError:
            with contextlib.suppress(OSError):
                os.unlink(draft)
            raise


def _is_newly_made(path: str) -> bool:
    try:
        os.mkdir(path, 0o700)
    except FileExistsError:
        return False
    return True


@functools.lru_cache(maxsize=2**13)
def safe_name(node: str) -> str:
    """Each `/` makes a folder, so no part may be empty, lead upwards or be too long for a file."""
    return "/".join(map(_safe_part, node.split("/")))


def _safe_part(part: str) -> str:
    part = _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", part) or "%"
    if len(data := part.encode()) <= _LONGEST_PART:
        return part
    digest = hashlib.sha256(data).hexdigest()[:16]
    return f"{data[: _LONGEST_PART - 17].decode(errors='ignore')}%{digest}"
