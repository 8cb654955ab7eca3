"""The files of one part, kept within a disk budget however long the run is."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from tdbg.model.columns import Leaves
from tdbg.model.dtypes import Array
from tdbg.model.outcome import Harmed
from tdbg.recording import blocks, history, part, segment, sources, status, values
from tdbg.recording.blocks import Packed
from tdbg.recording.history import History
from tdbg.recording.status import Status

FEWEST_STEPS = 16
_MOST_STEPS = 256
_SPARE_OPS_BYTES = 24 * 10**6  # for the ops of steps beyond the fewest
_HISTORY_BYTES = 16 * 10**6
_HISTORY_FILES = 32
_SHARD_BYTES = 16 * 10**6
_BYTES_PER_KEY = 200  # a tensor's entry in a safetensors header


class _OpsFile(NamedTuple):
    name: str
    last_step: int


class FlightRecorder:
    """Writes and thins a part's files. Each kind of content has a share of the budget.

    The shares are 1/4 for recent ops, 1/8 for pinned ops, 1/16 for the block in progress, 1/16 for
    history, 1/16 for sources, and 1/16 for status and files being replaced. Values take the rest.
    """

    def __init__(self, path: Path, max_disk: int) -> None:
        self.path = path
        self.ops_budget = max_disk // 4
        self._budget = max_disk
        self._sizes: dict[str, int] = {}
        self._numbers = itertools.count()
        self._ops: list[_OpsFile] = []
        self._value_keys: set[str] = set()

    def add_ops(self, new: list[Packed]) -> None:
        size = sum(block.size for block in new)
        while self._ops:
            age, used = new[-1].step - self._ops[0].last_step, self._used("ops-recent") + size
            is_spare = age >= _MOST_STEPS or (age >= FEWEST_STEPS and used > _SPARE_OPS_BYTES)
            if not is_spare and used <= self.ops_budget:
                break
            self._remove(self._ops.pop(0).name)
        name = self._new_name("ops-recent")
        self._sizes[name] = blocks.write(self.path / name, new)
        self._ops.append(_OpsFile(name, new[-1].step))

    def set_open_block(self, block: Packed | None, *, is_needed: bool = False) -> None:
        if block is None:
            self._remove(part.OPEN_BLOCK)
        elif is_needed or block.size <= self._budget // 16:
            self._sizes[part.OPEN_BLOCK] = blocks.write(self.path / part.OPEN_BLOCK, [block])

    def set_pins(self, serials: Collection[int], new: Iterable[Packed]) -> None:
        """Keep these blocks, however old they get, and let go of other pinned ones."""
        names = {serial: f"ops-pinned-{serial:09d}.seg" for serial in serials}
        for name in set(self._names("ops-pinned")) - set(names.values()):
            self._remove(name)
        for block in new:
            if block.serial in names and self._used("ops-pinned") + block.size <= self._budget // 8:
                name = names[block.serial]
                self._sizes[name] = blocks.write(self.path / name, [block])

    def keep_for_good(self, serials: Collection[int]) -> None:
        """Copy blocks out of thinning's way, at the cost of the room for values."""
        files = [self.path / name for name in self._names("ops-")]
        found = {b.serial: b for f in files for b in blocks.read(f) if b.serial in serials}
        if sum(block.size for block in found.values()) <= self.room_for_values():
            name = self._new_name("ops-kept")
            self._sizes[name] = blocks.write(self.path / name, list(found.values()))

    def add_history(self, new: History) -> None:
        budget = min(self._budget // 16, _HISTORY_BYTES)
        old = self._names("history")
        if self._used("history") + new.entries.nbytes <= budget:
            # Small files are gathered before their number slows a reader down.
            small = list(itertools.takewhile(lambda n: self._sizes[n] < budget // 16, old[::-1]))
            old, size = small[::-1] if len(small) >= _HISTORY_FILES else [], budget
        else:
            size = budget // 2
        merged = history.merge([*(history.read(self.path / name) for name in old), new])
        name = self._new_name("history")
        self._sizes[name] = history.write(self.path / name, history.thin(merged, size))
        for name in old:
            self._remove(name)

    def add_sources(self, files: dict[str, bool]) -> None:
        """Store files, given as path: whether it is the user's own. Those come first."""
        snapshots = []
        expected = self._used("sources")
        for path, is_user in sorted(files.items(), key=lambda file: not file[1]):
            snapshot = sources.snapshot(path, with_text=False)
            size = snapshot.size // 3  # what deflating leaves of source code
            if expected + size <= self._budget // (16 if is_user else 32):
                snapshot, expected = sources.snapshot(path, with_text=True), expected + size
            snapshots.append(snapshot)
        name = self._new_name("sources")
        self._sizes[name] = sources.write(self.path / name, snapshots)

    def add_values(self, leaves: Leaves) -> bool:
        """Store what there is room for, the smallest first. Says whether all of it fitted."""
        wanted = [
            (size, values.tensor_key(leaves.serial, position), read)
            for position, (size, read) in leaves.tensors.items()
        ] + [
            (state.nbytes, values.random_key(leaves.serial, position), state.view)
            for position, state in leaves.random_states.items()
        ]
        shard: dict[str, Array] = {}
        room, in_shard, fitted = self.room_for_values(), 0, True
        for size, key, read in sorted(wanted, key=lambda item: item[0]):
            if key in self._value_keys:
                continue
            if (room := room - size - _BYTES_PER_KEY) < 0:
                fitted = False
                break
            if in_shard + size > _SHARD_BYTES:
                self._write_shard(shard)
                shard, in_shard = {}, 0
            if (array := read()) is not None:
                shard[key], in_shard = array, in_shard + size
        self._write_shard(shard)
        return fitted

    def set_status(self, record: Status) -> None:
        status.write(self.path / part.STATUS, record)

    def set_harm(self, record: Harmed) -> None:
        status.write(self.path / part.HARM, record)

    def set_verdict(self, verdict: Any) -> None:
        segment.write(self.path / part.VERDICT, verdict)

    def _write_shard(self, shard: dict[str, Array]) -> None:
        if shard:
            name = self._new_name("values", "safetensors")
            self._sizes[name] = values.write(self.path / name, shard)
            self._value_keys.update(shard)

    def room_for_values(self) -> int:
        # A large budget's shares are never filled, so they need not be set aside in full.
        used_by_others = sum(self._sizes.values()) - self._used("values") - self._used("ops-kept")
        set_aside = min(self._budget * 5 // 8, 2 * used_by_others + 4 * _SPARE_OPS_BYTES)
        return self._budget - set_aside - self._used("values") - self._used("ops-kept")

    def _new_name(self, kind: str, extension: str = "seg") -> str:
        return f"{kind}-{next(self._numbers):09d}.{extension}"

    def _names(self, kind: str) -> list[str]:
        return [name for name in self._sizes if name.startswith(kind)]

    def _used(self, kind: str) -> int:
        return sum(self._sizes[name] for name in self._names(kind))

    def _remove(self, name: str) -> None:
        if self._sizes.pop(name, None) is not None:
            (self.path / name).unlink(missing_ok=True)
