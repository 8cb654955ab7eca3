"""The recording that a server writes.

Each process that tdbg records has a part, with its own steps. The runs of all other clients share
one, as steps in the order of their arrival, since nothing tells which are of one process.
"""

from __future__ import annotations

import collections
import contextlib
import os
import socket
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tdbg.listening.programs import Program
from tdbg.model.dumps import Key, RunFacts
from tdbg.model.location import SourceFile
from tdbg.notices import say
from tdbg.recording import folder, runs, sources, status, typed
from tdbg.tfdbg.wire import Bytes, Malformed
from tdbg.version import VERSION

_MOST_PARTS = 1024
_SOURCES_SHARE = 16  # one part in so many of the budget


class _Part:
    def __init__(self, recording: Path, number: int, facts: RunFacts, budgets: Budgets) -> None:
        self.path = folder.new_part(recording, folder.client_name(number))
        self.writer = runs.Writer(self.path, budgets.disk)
        self.status = status.Status(
            socket.gethostname(),
            os.getpid(),
            facts.rank,
            {"tdbg": VERSION},
            *budgets,
            keep_going=True,
            framework=facts.framework or "tensorflow",
            engine=status.LISTENER,
        )
        self.begun = 0  # steps
        self.hosts: set[str] = set()
        self.sources: set[bytes] = set()
        self.is_cut = False

    def write_status(self) -> None:
        self.status.over_disk = bool(self.writer.dropped_dumps)
        status.write(self.path / folder.STATUS, self.status)


class Budgets(NamedTuple):
    disk: int
    memory: int


class Slot(NamedTuple):
    """Where a run goes."""

    part: _Part
    step: int


class Archive:
    """Any thread may call it."""

    def __init__(self, recording: Path, budgets: Budgets) -> None:
        self._recording, self._budgets, self._lock = recording, budgets, threading.RLock()
        self._parts: dict[str, _Part] = {}
        self._sources: dict[tuple[str, str], bytes] = {}  # by the client's address and the path
        self._sources_size = 0  # in all parts
        self.losses = collections.Counter[str]()
        self.run_count = 0

    def begin(self, host: str, facts: RunFacts) -> Slot:
        with self._lock:
            if (part := self._parts.get(facts.process)) is None:
                if len(self._parts) >= _MOST_PARTS:
                    raise Malformed(f"a recording has room for {_MOST_PARTS:,} processes")
                part = _Part(self._recording, len(self._parts), facts, self._budgets)
                self._parts[facts.process] = part
                room = self._budgets.disk - self._budgets.disk // _SOURCES_SHARE
                for each in self._parts.values():
                    with self._writing(0):
                        each.writer.shrink(room // len(self._parts))
                part.write_status()
            if host not in part.hosts:
                part.hosts.add(host)
                process = f", process {facts.process}," * bool(facts.process)
                say(f"receiving from {host}{process} into {folder.shown(part.path)}")
                self._write_sources(part)
            is_numbered = bool(facts.process) and 0 <= facts.global_step < typed.LAST_STEP
            step = facts.global_step if is_numbered else part.begun
            part.begun = max(part.begun, step + 1)
            return Slot(part, step)

    def add(
        self,
        slot: Slot,
        facts: RunFacts,
        program: Program,
        dumps: Sequence[tuple[Key, Bytes]],
        *,
        is_complete: bool,
    ) -> int:
        """Gives the number of dumps that were lost."""
        with self._lock:
            writer = slot.part.writer
            graphs, traceback, before = program.graphs, program.traceback, writer.dropped_dumps
            with self._writing(len(dumps)):
                writer.add(slot.step, facts, graphs, traceback, dumps, is_complete=is_complete)
                self.note_loss(writer.dropped_dumps - before, "did not fit in --max-disk")
                return writer.dropped_dumps - before
            return len(dumps)

    def end(self, slot: Slot, *, is_whole: bool) -> None:
        part = slot.part
        with self._lock, self._writing(0):
            self.run_count += 1
            part.is_cut = not is_whole
            part.status.steps = max(part.status.steps, slot.step + 1)
            part.write_status()

    def add_sources(self, host: str, files: Sequence[SourceFile]) -> None:
        with self._lock:
            for file in files:
                packed = sources.pack(file)
                if self._has_room_for_source(sum(map(len, self._sources.values())), packed):
                    self._sources[host, file.path] = packed
            for part in self._parts.values():
                self._write_sources(part)

    def note_loss(self, count: int, why: str) -> None:
        with self._lock:
            if count and why not in self.losses:
                say(f"something that a client sent {why}, and is left out.")
            self.losses += collections.Counter({why: count})

    def close(self) -> None:
        with self._lock:
            for part in self._parts.values():
                part.status.ending = "interrupted" if part.is_cut else "finished"
                part.status.run_files = folder.count_runs(part.path)
                with self._writing(0):
                    part.write_status()

    def _write_sources(self, part: _Part) -> None:
        of_hosts = [data for (host, _), data in self._sources.items() if host in part.hosts]
        for packed in (packed for packed in of_hosts if packed not in part.sources):
            with self._writing(1):
                if self._has_room_for_source(self._sources_size, packed):
                    path = part.path / f"sources-{len(part.sources):08d}.seg"
                    self._sources_size += sources.write(path, [packed])
                part.sources.add(packed)

    def _has_room_for_source(self, used: int, packed: bytes) -> bool:
        fits = used + len(packed) <= self._budgets.disk // _SOURCES_SHARE
        self.note_loss(not fits, "did not fit in --max-disk")
        return fits

    @contextlib.contextmanager
    def _writing(self, count: int) -> Iterator[None]:
        """A full disk must not fail the client's run."""
        try:
            yield
        except OSError as error:
            self.note_loss(count, f"could not be written ({error.strerror})")
