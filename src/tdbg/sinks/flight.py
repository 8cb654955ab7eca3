"""The files of one part, kept within a disk budget however long the run is."""

from __future__ import annotations

import collections
import contextlib
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from tdbg.model.columns import Leaves
from tdbg.model.dtypes import Array
from tdbg.model.hits import Halt
from tdbg.model.location import SourceFile
from tdbg.model.outcome import Harmed
from tdbg.recording import blocks, folder, history, hits, sources, status, values
from tdbg.recording.blocks import Packed
from tdbg.recording.history import History
from tdbg.recording.segment import Damaged
from tdbg.recording.status import Status

_FEWEST_STEPS = 16
_MOST_STEPS = 256
_SPARE_OPS_BYTES = 24 * 10**6  # for the ops of steps beyond the fewest
_LOADED_BYTES_PER_NODE = 600  # of `most_nodes`, so about an eighth of the memory
_HISTORY_BYTES = 16 * 10**6
_HISTORY_FILES = 32
_SHARD_BYTES = 16 * 10**6
_GROUP_BYTES = 2 * 10**6
_BYTES_PER_KEY = 250  # a tensor's entry in a safetensors header
_ROOM_TO_GROW = 100 * 10**6
_LONGEST_MESSAGE = 20_000  # of an exception, in characters
_OPEN_BLOCK = "ops-open.seg"


class _OpsFile(NamedTuple):
    name: str
    last_step: int
    nodes: int  # of that step


class FlightRecorder:
    """Writes and thins a part's files. Each kind of content has a share of the budget.

    The shares are 1/4 for recent ops, 1/8 for pinned ops, 1/16 for history, 1/16 for sources, and
    1/16 for status, hits and files being replaced. The block in progress takes what is free.
    Values get 3/8 during the run, and at its end all that is left.
    """

    def __init__(self, path: Path, max_disk: int, most_nodes: int) -> None:
        """Of a step with more than `most_nodes`, only the end stays among the recent ops."""
        self.path = path
        self.budget = max_disk  # It changes as other processes come and go, or the disk fills.
        self.has_cut_step = False
        self._most_nodes = most_nodes
        self._is_growing = True
        self._sizes: dict[str, int] = {}
        self._totals: collections.Counter[str] = collections.Counter()  # by kind of file
        self._numbers = itertools.count()
        self._ops: list[_OpsFile] = []
        self._value_keys: set[str] = set()

    @property
    def used(self) -> int:
        return self._totals.total()

    @property
    def least_budget(self) -> int:
        """With less, what is never thinned would crowd out the latest ops."""
        return self._lasting() * 8 // 3

    def sizes(self) -> dict[str, int]:
        """Of its files by name, apart from the status."""
        return {name: size for name, size in self._sizes.items() if name != folder.STATUS}

    def stop_growing(self) -> None:
        """No more steps will come, so no room need be set aside for them."""
        self._is_growing = False

    def add_ops(self, new: Sequence[Packed]) -> None:
        share = self.budget // 4
        begun = self._ops[-1].last_step if self._ops else -1
        # Files are thinned whole, so each is a small part of the share.
        for group in _grouped(_surviving(new, share), min(share // 16, _GROUP_BYTES), begun):
            size = blocks.stored_size(group)
            step = group[-1].step
            nodes = sum(block.nodes for block in group if block.step == step)
            self._thin_ops(step, size)
            if size <= self._free():
                name = self._new_name("ops-recent")
                self._note(name, blocks.write(self.path / name, group))
                self._ops.append(_OpsFile(name, step, nodes))
                self._thin_long_step(step)

    def set_open_block(self, block: Packed | None) -> None:
        if block is None:
            self._remove(_OPEN_BLOCK)
        elif block.size <= self._free():
            self._note(_OPEN_BLOCK, blocks.write(self.path / _OPEN_BLOCK, [block]))

    def set_pins(self, pinned: Iterable[Packed]) -> None:
        """Keep these blocks, however old they get, and let go of other pinned ones."""
        wanted = {f"ops-pinned-{block.serial:09d}.seg": block for block in pinned}
        for name in set(self._names("ops-pinned")) - wanted.keys():
            self._remove(name)
        for name, block in wanted.items():
            room = min(self.budget // 8 - self._totals["ops-pinned"], self._free())
            if name not in self._sizes and block.size <= room:
                self._note(name, blocks.write(self.path / name, [block]))

    def keep_for_good(self, step: Sequence[Packed]) -> bool:
        """Put blocks out of thinning's way, in the room for values. Says whether they fitted."""
        if not step or blocks.stored_size(step) > self.room_for_values():
            return False
        name = self._new_name("ops-kept")
        self._note(name, blocks.write(self.path / name, step))
        return True

    def add_history(self, new: History) -> None:
        budget = min(self.budget // 16, _HISTORY_BYTES)
        old = self._names("history")
        if self._totals["history"] + new.size <= budget:
            # Small files are gathered before their number slows a reader down.
            small = list(itertools.takewhile(lambda n: self._sizes[n] < budget // 16, old[::-1]))
            old, size = small[::-1] if len(small) >= _HISTORY_FILES else [], budget
        else:
            size = budget // 2
        if old:
            new = history.merge(itertools.chain(self._read_history(old), [new]))
        new = history.thin(new, size)
        name = self._new_name("history")
        self._note(name, history.write(self.path / name, new))
        for name in old:
            self._remove(name)

    def add_sources(self, files: Iterable[SourceFile], *, is_user: bool) -> None:
        """A file with no room for its text is stored without. Libraries get half of the share."""
        room = self.budget // (16 if is_user else 32) - self._totals["sources"]
        sections = []
        for file in files:
            for version in (file, file._replace(lines=[])):
                if len(section := sources.pack(version)) <= room:
                    sections.append(section)
                    room -= len(section)
                    break
        if sections:
            name = self._new_name("sources")
            self._note(name, sources.write(self.path / name, sections))

    def add_values(self, leaves: Leaves, at_most: int | None = None) -> bool:
        """Store what there is room for, the smallest first. Says whether all of it fitted."""
        wanted = [
            (size, values.tensor_key(leaves.serial, position), read)
            for position, (size, read) in leaves.tensors.items()
        ] + [
            (state.nbytes, values.random_key(leaves.serial, position), state.view)
            for position, state in leaves.random_states.items()
        ]
        shard: dict[str, Array] = {}
        room = self.room_for_values() if at_most is None else at_most
        in_shard, fitted = 0, True
        for size, key, read in sorted(wanted, key=lambda item: item[0]):
            if key in self._value_keys:
                continue
            if (room := room - size - values.checksum_bytes(size) - _BYTES_PER_KEY) < 0:
                fitted = False
                break
            if in_shard + size > _SHARD_BYTES:
                self._write_shard(shard)
                shard, in_shard = {}, 0
            if (array := read()) is not None:
                shard[key], in_shard = array, in_shard + size
        self._write_shard(shard)
        return fitted

    def room_for_values(self) -> int:
        lasting = self._lasting()
        others = self.used - lasting
        set_aside = others + self.budget // 16
        if self._is_growing:
            # A large budget's shares are never filled, so they need not be set aside in full.
            set_aside = max(set_aside, min(self.budget * 5 // 8, 2 * others + _ROOM_TO_GROW))
        return self.budget - set_aside - lasting

    def set_status(self, record: Status) -> None:
        if (failure := record.failure) and len(failure.message) > _LONGEST_MESSAGE:
            shorter = replace(failure, message=f"{failure.message[:_LONGEST_MESSAGE]}...")
            record = replace(record, failure=shorter)
        self._note(folder.STATUS, status.write(self.path / folder.STATUS, record))

    def set_harm(self, record: Harmed) -> None:
        self._mark(folder.HARM, lambda path: status.write(path, record))

    def set_halt(self, halt: Halt) -> None:
        self._mark(folder.STOP, lambda path: hits.write_halt(path, halt))

    def set_tallies(self, section: bytes) -> None:
        self._note(folder.HITS, hits.write(self.path / folder.HITS, section))

    def set_verdict(self, verdict: Any) -> None:
        self._note(folder.VERDICT, status.write_verdict(self.path / folder.VERDICT, verdict))

    def _mark(self, name: str, write: Callable[[Path], int]) -> None:
        try:
            self._note(name, write(self.path / name))
        except OSError:
            # An empty file may still fit, and is enough for the exit status.
            with contextlib.suppress(OSError):
                (self.path / name).touch(0o600)
            raise

    def _read_history(self, names: list[str]) -> Iterator[History]:
        """One at a time. In a long run, a cleaner of scratch space may take the old ones."""
        for name in names:
            with contextlib.suppress(FileNotFoundError, Damaged):
                yield history.read(self.path / name)

    def _thin_ops(self, newest_step: int, coming: int) -> None:
        used = self._totals["ops-recent"] + coming
        share = min(self.budget // 4, used - coming + self._free())
        # A reader loads all these files, and the explanation of a harm is one.
        loadable = max(self._most_nodes * _LOADED_BYTES_PER_NODE, _SPARE_OPS_BYTES)
        thinned = newest_step
        while self._ops:
            age = newest_step - (step := self._ops[0].last_step)
            # Steps are counted anew when all before turns out to be setup, hence the `abs`.
            is_spare = abs(age) >= (_FEWEST_STEPS if used > _SPARE_OPS_BYTES else _MOST_STEPS)
            is_spare |= used > loadable and abs(age) > 1
            # The rest of a step would take over the names of the nodes that it began with.
            is_remnant = step == thinned != newest_step
            if used <= share and not (is_spare or is_remnant):
                break
            oldest, thinned = self._ops.pop(0).name, step
            used -= self._sizes[oldest]
            self._remove(oldest)

    def _thin_long_step(self, step: int) -> None:
        """Whoever reads a step, as the explanation of a harm does, holds all of it in memory."""
        files = [file for file in self._ops if file.last_step == step]
        nodes = sum(file.nodes for file in files)
        for file in files[:-1]:
            if nodes <= self._most_nodes:
                break
            nodes -= file.nodes
            self._ops.remove(file)
            self._remove(file.name)
            self.has_cut_step = True

    def _write_shard(self, shard: dict[str, Array]) -> None:
        if shard:
            name = self._new_name("values", "safetensors")
            self._note(name, values.write(self.path / name, shard))
            self._value_keys.update(shard)

    def _free(self) -> int:
        """The room for more ops, beside what history and sources may yet take of their shares."""
        share = self.budget // 16
        to_come = 2 * share - self._totals["history"] - self._totals["sources"]
        return self.budget - share - self.used - (max(to_come, 0) if self._is_growing else 0)

    def _new_name(self, kind: str, extension: str = "seg") -> str:
        return f"{kind}-{next(self._numbers):09d}.{extension}"

    def _names(self, kind: str) -> list[str]:
        return [name for name in self._sizes if name.startswith(kind)]

    def _lasting(self) -> int:
        return self._totals["values"] + self._totals["ops-kept"]

    def _note(self, name: str, size: int) -> None:
        self._totals[_kind(name)] += size - self._sizes.get(name, 0)
        self._sizes[name] = size

    def _remove(self, name: str) -> None:
        if name in self._sizes:
            self._totals[_kind(name)] -= self._sizes.pop(name)
            (self.path / name).unlink(missing_ok=True)


def _kind(name: str) -> str:
    return name.rpartition("-")[0]


def _surviving(new: Sequence[Packed], share: int) -> Sequence[Packed]:
    """Leave out the steps that their successors would thin away at once."""
    for count, block in enumerate(reversed(new)):
        if new[-1].step - block.step >= _MOST_STEPS or share < 0:
            rest = new[len(new) - count :]
            return [each for each in rest if each.step != block.step or each.step == new[-1].step]
        share -= len(block.sections[-1])
    return new


def _grouped(new: Collection[Packed], size: int, begun: int) -> Iterator[list[Packed]]:
    """A group that goes on with a step `begun` in an earlier one ends with that step."""
    group: list[Packed] = []
    room = size
    for block in new:
        room -= len(block.sections[-1])  # The summaries are what it shares with no neighbour.
        if group and (room < 0 or group[0].step == begun != block.step):
            yield group
            begun, group, room = group[-1].step, [], size - len(block.sections[-1])
        group.append(block)
    if group:
        yield group
