"""Queues what capture makes, until a flush writes it to a part's folder."""

from __future__ import annotations

import collections
import contextlib
import itertools
import shutil
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tdbg.model.columns import Columns, Leaves
from tdbg.model.graph import most_nodes_in
from tdbg.model.hits import Tally
from tdbg.model.location import SourceFile
from tdbg.notices import say
from tdbg.recording import blocks, folder, history, hits, sources
from tdbg.recording.blocks import Packed
from tdbg.recording.digests import BlockDigest
from tdbg.recording.history import StepRows
from tdbg.recording.part import Part
from tdbg.recording.status import Status
from tdbg.sinks import ledger
from tdbg.sinks.allowance import Allowance
from tdbg.sinks.flight import FlightRecorder

_MOST_QUEUED_BYTES = 16 * 10**6
_MOST_RANKS_MEASURED = 16
_MOST_DIGESTS_UNOPENED = 1000  # in a process that may never get a part
_LATEST_BLOCKS = 4  # stay in memory, so that a harm is explained even if they fit on no disk


@dataclass
class _Queue:
    blocks: collections.deque[Packed] = field(default_factory=collections.deque)
    steps: collections.deque[StepRows] = field(default_factory=collections.deque)
    size: int = 0  # of those two
    digests: list[BlockDigest] = field(default_factory=list)
    open_block: Columns | None = None
    open_hashes: bytes = b""
    pins: dict[int, Packed] | None = None
    tallies: bytes | None = None
    user_files: list[SourceFile] = field(default_factory=list)
    library_files: list[str] = field(default_factory=list)


class FileSink:
    """Nothing is on disk until `open` is called, and nothing is written after `close`."""

    def __init__(self, recording: Path, status: Status, max_disk_of_job: int) -> None:
        self.status = status
        self.leaves_room_for_dumps = False  # They get half of the part's budget.
        self.hashes_of: Callable[[Columns], bytes] | None = None  # needs the recorder's lock
        self._ledger: ledger.Ledger | None = None
        self._recording, self._max_disk_of_job = recording, max_disk_of_job
        self._lock = threading.RLock()  # held by whoever writes files
        self._files: FlightRecorder | None = None
        self._allowance: Allowance | None = None
        self._set_aside = 0  # for dumps and digests, which keep to what they got at the start
        self._writers = 0  # how many `writing` blocks are open
        self._has_warned = False
        self._written_status = ""
        self._queue_lock = threading.RLock()  # taken last of all, and never held for long
        self._queue = _Queue()
        self._queue_budget = min(status.max_memory // 16, _MOST_QUEUED_BYTES)
        self._most_nodes = most_nodes_in(status.max_memory)
        self._latest: collections.deque[Packed] = collections.deque(maxlen=_LATEST_BLOCKS)
        self._pins: dict[int, Packed] = {}
        self._open_block: Packed | None = None

    def open(self) -> None:
        """Make the part's folder."""
        with self._lock:
            name = folder.part_name(self.status.rank, self.status.pid, self.status.host)
            path = folder.new_part(self._recording, name)
            # If each of many ranks looked at all parts, that would cost the square of their number.
            is_crowded = self.status.world_size > _MOST_RANKS_MEASURED
            of_job = None if is_crowded else self._max_disk_of_job
            self._allowance = Allowance(path, self.status.max_disk, of_job)
            has_fixed_shares = self.leaves_room_for_dumps or self.hashes_of is not None
            budget = self._allowance.ask(used=0, coming=None if has_fixed_shares else 0)
            self._set_aside = budget // 2 * self.leaves_room_for_dumps
            self.room_for_dumps = path, self._set_aside
            if self.hashes_of is not None:
                share = ledger.share_of(budget - self._set_aside)
                self._ledger = ledger.Ledger(path, share)
                self._set_aside += share
            self._files = FlightRecorder(path, budget - self._set_aside, self._most_nodes)
            self._flush_status(self._files)

    def close(self) -> None:
        """Write the status for the last time, and let go of what is queued."""
        with self._lock:
            files, self._files = self._files, None
            self._queue, self._pins, self._open_block = _Queue(), {}, None
            self._latest.clear()
            if files is not None and self._allowance is not None:
                self.status.files = files.sizes() | (self._ledger.sizes() if self._ledger else {})
                try:
                    self._flush_status(files)
                finally:
                    self._allowance.give_up()

    def discard(self) -> None:
        """Close, and delete the part."""
        with self._lock:
            files = self._files
            self.close()
            if files is not None:
                shutil.rmtree(files.path, ignore_errors=True)

    def add_block(self, block: Columns, pins: Collection[int]) -> None:
        packed = blocks.pack(block)
        if self.hashes_of is not None:
            packed = packed.with_hashes(self.hashes_of(block))
        with self._queue_lock:
            queue = self._queue
            queue.blocks.append(packed)
            queue.size += packed.size
            if queue.open_block is not None and queue.open_block.serial <= block.serial:
                queue.open_block = None
            self._latest.append(packed)
            while sum(each.nodes for each in self._latest) > max(self._most_nodes, packed.nodes):
                self._latest.popleft()
            known = self._pins | {packed.serial: packed}
            pinned = {serial: known[serial] for serial in pins if serial in known}
            if pinned.keys() != self._pins.keys():
                self._pins = queue.pins = pinned
        self._limit_queue()

    def keep_latest(self, leaves: Leaves) -> None:
        """Put the block that was just added, and its values, out of thinning's way."""
        if self._files is not None:
            with self.writing() as files:
                # An eighth of the budget stays for a harm, and for the last steps.
                room = files.room_for_values() - self.status.max_disk // 8
                block = self._latest[-1]
                fitted = block.size < room and files.keep_for_good([block])
                fitted = fitted and files.add_values(leaves, room - block.size)
                self.status.over_disk |= not fitted

    def keep_evidence(self, leaves: Leaves) -> None:
        """As `keep_latest`, but most of the room stays for a harm and for the last steps."""
        with self.writing() as files:
            if self._latest[-1].size < files.room_for_values() // 4:
                files.keep_for_good([self._latest[-1]])
                files.add_values(leaves, files.room_for_values() // 4)

    def set_tallies(self, tallies: list[Tally]) -> None:
        section = hits.pack(tallies, self.status.max_disk // 64)
        with self._queue_lock:
            self._queue.tallies = section

    def drop_block(self, serial: int) -> None:
        """It is not to be recorded, so what was written of it while it was open goes too."""
        with self._lock, self._queue_lock:
            self._queue.open_block = None
            if self._files and self._open_block and self._open_block.serial == serial:
                self._open_block = None
                self._files.set_open_block(None)

    def add_history(self, step: int, rows: Mapping[str, bytes | bytearray]) -> None:
        entry = StepRows(step, tuple(rows), b"".join(rows.values()))
        with self._queue_lock:
            self._queue.steps.append(entry)
            self._queue.size += entry.size
        self._limit_queue()

    def add_digest(self, digest: BlockDigest) -> None:
        with self._queue_lock:
            self._queue.digests.append(digest)
            if self._ledger is None:
                del self._queue.digests[:-_MOST_DIGESTS_UNOPENED]

    def add_source(self, path: str, is_user: bool) -> None:
        # The user's own files are read at once, since they may be edited at any moment.
        snapshot = sources.snapshot(path) if is_user else None
        with self._queue_lock:
            if snapshot is None:
                self._queue.library_files.append(path)
            else:
                self._queue.user_files.append(snapshot)

    def set_open_block(self, block: Columns) -> None:
        hashes = b"" if self.hashes_of is None else self.hashes_of(block)
        with self._queue_lock:
            self._queue.open_block, self._queue.open_hashes = block, hashes

    def flush(self) -> None:
        with self._lock:
            if (files := self._files) is None:
                return
            with self._queue_lock:
                queue, self._queue = self._queue, _Queue()
            with self._outlasting_failure():
                try:
                    self._write(files, queue)
                except OSError:
                    self._queue_again(queue)
                    raise

    @contextlib.contextmanager
    def writing(self) -> Iterator[FlightRecorder]:
        """Give the files to the caller alone. The status is written afterwards.

        While the program runs, a write that fails only ends the caller's block.
        """
        with self._lock:
            if (files := self._files) is None:
                raise FileNotFoundError(0, "the recording has no part for this process")
            self._find_room(files, None)
            self._writers += 1
            try:
                with self._outlasting_failure():
                    yield files
            finally:
                self._writers -= 1
                with self._outlasting_failure():
                    self._flush_status(files)

    def read_back(self) -> Part:
        """The part as written, with the blocks that may not have fitted. Needs `writing`."""
        assert self._files is not None
        in_memory = itertools.chain([self._open_block], self._pins.values(), self._latest)
        part = Part(self._files.path, [block for block in in_memory if block is not None])
        part.status = self.status
        return part

    def _write(self, files: FlightRecorder, queue: _Queue) -> None:
        if queue.open_block is not None:
            self._open_block = blocks.pack(queue.open_block)
            if queue.open_hashes:
                self._open_block = self._open_block.with_hashes(queue.open_hashes)
        if not self._writers:
            others = [self._open_block, *(queue.pins or {}).values()]
            self._find_room(files, queue.size + sum(block.size for block in others if block))
        files.add_sources(queue.user_files, is_user=True)
        queue.user_files.clear()
        if queue.pins is not None:
            files.set_pins(queue.pins.values())
        files.add_ops(list(queue.blocks))
        self.status.over_memory |= files.has_cut_step
        if queue.open_block is not None:
            files.set_open_block(self._open_block)
        elif self._open_block and any(b.serial == self._open_block.serial for b in queue.blocks):
            self._open_block = None
            files.set_open_block(None)
        if queue.steps:
            files.add_history(history.of_steps(queue.steps))
        if queue.digests and self._ledger is not None:
            new, queue.digests = queue.digests, []  # They must not be added twice.
            self._ledger.add(new)
        if queue.tallies is not None:
            files.set_tallies(queue.tallies)
        files.add_sources(map(sources.snapshot, queue.library_files), is_user=False)
        queue.library_files.clear()
        self._flush_status(files)

    @contextlib.contextmanager
    def _outlasting_failure(self) -> Iterator[None]:
        """A shared disk is often full or away only for a while, and harm is found without it."""
        try:
            yield
        except OSError as error:
            if self.status.ending != "running" or isinstance(error, FileNotFoundError):
                raise
            if not self._has_warned:
                self._has_warned = True
                say(f"steps are checked, but not stored while writing fails ({error.strerror}).")

    def _queue_again(self, unwritten: _Queue) -> None:
        """What later steps will not make anew."""
        with self._queue_lock:
            self._queue.pins = self._pins
            self._queue.digests[:0] = unwritten.digests
            self._queue.user_files[:0] = unwritten.user_files
            self._queue.library_files[:0] = unwritten.library_files
            self._queue.tallies = self._queue.tallies or unwritten.tallies

    def _find_room(self, files: FlightRecorder, coming: int | None) -> None:
        """With None for `coming`, all the room that this part can have."""
        assert self._allowance is not None
        aside = self._set_aside
        least = max(files.least_budget, aside // 4) + aside
        budget = self._allowance.ask(used=files.used + aside, coming=coming, least=least)
        files.budget = max(budget - aside, 0)

    def _limit_queue(self) -> None:
        """The program waits for a slow disk. With no files yet, the oldest steps are dropped."""
        if self._queue.size <= self._queue_budget:
            return
        self.flush()
        with self._queue_lock:
            queue = self._queue
            while queue.size > self._queue_budget:
                for waiting in (queue.blocks, queue.steps):
                    queue.size -= waiting.popleft().size if waiting else 0

    def _flush_status(self, files: FlightRecorder) -> None:
        if (text := repr(self.status)) != self._written_status:
            files.set_status(self.status)
            self._written_status = text
