"""Reading the files of a part, apart from its dumps, while it is written or afterwards."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from tdbg.model.dtypes import Array
from tdbg.model.graph import Block, Node, Ref, Step, Tensor
from tdbg.model.hits import Halt, Tally
from tdbg.model.location import SourceFile
from tdbg.model.outcome import Harmed
from tdbg.model.summary import Summary
from tdbg.recording import blocks, history, hits, soundness, sources, status, values
from tdbg.recording.folder import HARM, HITS, RUNS, STATUS, STOP, VERDICT, count_runs, rank_by_name
from tdbg.recording.history import History
from tdbg.recording.segment import MALFORMED, Damaged, complaint, decoding
from tdbg.recording.status import Status
from tdbg.recording.steps import StepReader

_T = TypeVar("_T")
_ATTEMPTS = 5
_OPS = "ops-*.seg"


class OwnFiles:
    """A snapshot of a part's op log. A file that cannot be read is named in `damage`."""

    def __init__(
        self, path: Path, unwritten: Sequence[blocks.Packed] = (), *, lazily: bool = False
    ) -> None:
        """The recording process itself adds the blocks that it has in memory, as `unwritten`.

        `lazily` leaves the ops until they are asked for, as suits one of many parts.
        """
        self.path = path
        self.damage: list[str] = []
        self._is_lazy = lazily
        self._steps: dict[int, Step] = {}
        self._readers: dict[int, StepReader] = {}
        # The mark comes first, since the program may still be running.
        is_marked = any(os.path.lexists(path / name) for name in (HARM, VERDICT))
        self.harm: Harmed | None = self._first(HARM, status.read_harm)
        stored = self._first(STATUS, status.read_status)
        if stored is not None and HARM in stored.files:
            is_marked, self.harm = True, self.harm or self._first(HARM, status.read_harm)
        self._is_marked = is_marked
        self.status: Status = stored or Status("", 0, rank_by_name(path), {}, 0, 0)
        if not lazily:
            self._packed = self._read_ops(unwritten)
        if stored is None and self._has_ops and not os.path.exists(path / STATUS):
            self.note(f"{STATUS} is missing.")

    @property
    def found_harm(self) -> bool:
        """Also if the record of it is lost."""
        return self._is_marked or self.harm is not None

    @functools.cached_property
    def kept_steps(self) -> list[int]:
        return sorted(self._kept_steps())

    def packed(self, step: int) -> list[blocks.Packed]:
        return [b for _, b in sorted(self._packed.items()) if self._step_of(b) == step]

    def step(self, number: int) -> Step:
        """One of `kept_steps`."""
        if number not in self._steps:
            with self._reading(number) as reader:
                self._steps[number] = reader.whole()
        return self._steps[number]

    def block(self, serial: int) -> Block | None:
        """The rest of its step is not read."""
        if serial not in self._packed:
            return None
        with self._reading(self._step_of(self._packed[serial])) as reader:
            return reader.block(serial)

    def has_block(self, serial: int) -> bool:
        return serial in self._packed

    def nodes_to_read(self, serial: int) -> int:
        """How many `block` would add to those in memory."""
        if (packed := self._packed.get(serial)) is None:
            return 0
        reader = self._readers.get(self._step_of(packed))
        return 0 if reader and reader.is_built(serial) else packed.nodes

    def tensor_named(self, step: int, name: str) -> Tensor | None:
        """In one of `kept_steps`. Only the block that has it is read."""
        if step in self._steps or not self.packed(step):
            return self.step(step).tensors.get(name)
        with self._reading(step) as reader:
            return reader.tensor(name)

    def summary_named(self, step: int, name: str) -> Summary | None:
        """As `tensor_named`, and no block is read."""
        if step in self._steps or not self.packed(step):
            tensor = self.step(step).tensors.get(name)
            return tensor.summary if tensor else None
        with self._reading(step) as reader:
            return reader.summary(name)

    def tensor(self, ref: Ref) -> Tensor | None:
        block = self.block(ref.serial)
        return _at(block.tensors, ref.position) if block else None

    def node(self, ref: Ref) -> Node | None:
        block = self.block(ref.serial)
        return _at(block.nodes, ref.position) if block else None

    @functools.cached_property
    def history(self) -> History:
        return self.read_history()

    def read_history(self) -> History:
        """It is not kept."""
        return history.merge(self._read_all("history-*.seg", history.read))

    @functools.cached_property
    def sources(self) -> dict[str, SourceFile]:
        groups = self._read_all("sources-*.seg", sources.read)
        return {file.path: file for group in groups for file in group}

    @functools.cached_property
    def tallies(self) -> list[Tally]:
        return self._first(HITS, hits.read) or []

    @functools.cached_property
    def halt(self) -> Halt | None:
        """The hit of a watchpoint that stopped the process."""
        return self._first(STOP, hits.read_halt)

    def check(self, most_bytes: float) -> None:
        """Add to `damage` what is wrong with files that have not been read."""
        if not self.status.host and not os.path.exists(self.path / STATUS):
            self.note(f"{STATUS} is missing.")
        for fault in soundness.faults(self.path, self.status.files, most_bytes):
            self.note(fault)
        if self.status.run_files and (lost := self.status.run_files - count_runs(self.path)) > 0:
            self.note(f"{lost:,} of its files {RUNS} {'is' if lost == 1 else 'are'} missing.")

    def forget(self) -> None:
        """Let go of what can be read again."""
        if self._is_lazy:
            self._steps, self._readers = {}, {}
            of_ops = "_packed", "kept_steps", "steps_with_values"
            for cached in (*of_ops, "history", "sources", "_value_files"):
                self.__dict__.pop(cached, None)

    def forget_tallies(self) -> None:
        self.__dict__.pop("tallies", None)

    def verdict(self) -> Any:
        """The analysis of the harm, as the recording process stored it, or None."""
        return self._first(VERDICT, status.read_verdict)

    def has(self, tensor: Tensor) -> bool:
        return values.tensor_key(tensor.node.block.serial, tensor.position) in self._value_files

    def stored(self, tensor: Tensor) -> Array | None:
        array = self._value(values.tensor_key(*tensor.ref))
        if array is not None and array.dtype.name != tensor.layout.dtype:
            raise Damaged(f"the stored values of {tensor.name} are damaged: their type is wrong.")
        return array

    def paged(self, tensor: Tensor) -> values.Paged | None:
        """A large tensor in a file, to be read in part."""
        file = self._value_files.get(key := values.tensor_key(*tensor.ref))
        return None if file is None else file.paged(key)

    def random_state(self, node: Node) -> Array | None:
        return self._value(values.random_key(*node.ref))

    @functools.cached_property
    def steps_with_values(self) -> list[int]:
        return sorted(self._steps_with_values())

    def put(self, block: blocks.Packed) -> None:
        """Take a later state of a block, from a program that is paused in it."""
        self._packed[block.serial] = block
        self._steps.pop(self._step_of(block), None)
        self._readers.pop(self._step_of(block), None)
        for cached in ("kept_steps", "steps_with_values", "sources", "tallies"):
            self.__dict__.pop(cached, None)

    @contextlib.contextmanager
    def _reading(self, step: int) -> Iterator[StepReader]:
        if step not in self._readers:
            self._readers[step] = StepReader(step, self.packed(step), self.status.first_serial)
        try:
            yield self._readers[step]
        except MALFORMED as error:
            self.note(text := complaint(f"the ops of step {step}", error, verb="are"))
            raise Damaged(text) from None

    @functools.cached_property
    def _packed(self) -> dict[int, blocks.Packed]:
        return self._read_ops(())

    @property
    def _has_ops(self) -> bool:
        return self._has_ops_files if self._is_lazy else bool(self._packed)

    @functools.cached_property
    def _has_ops_files(self) -> bool:
        return any(self.path.glob(_OPS))

    def _read_ops(self, unwritten: Sequence[blocks.Packed]) -> dict[int, blocks.Packed]:
        packed: dict[int, blocks.Packed] = {}
        for group in [*self._read_all(_OPS, blocks.read), unwritten]:
            for block in group:
                # A block is also written while it is open. Its last version is the longest.
                known = packed.get(block.serial)
                if known is None or block.nodes >= known.nodes:
                    packed[block.serial] = block
        return packed

    def _kept_steps(self) -> set[int]:
        return set(map(self._step_of, self._packed.values()))

    def _steps_with_values(self) -> set[int]:
        serials = self._serials_with_values()
        return {self._step_of(b) for b in self._packed.values() if b.serial in serials}

    def _serials_with_values(self) -> set[int]:
        serials = {key.partition("/")[0] for key in self._value_files}
        return {int(serial) for serial in serials if serial.isdecimal()}

    @functools.cached_property
    def _value_files(self) -> dict[str, values.File]:
        files = self._read_all("values-*.safetensors", values.File)
        return {key: file for file in files for key in file.keys}

    def _value(self, key: str) -> Array | None:
        file = self._value_files.get(key)
        try:
            return None if file is None else file.read(key)
        except Damaged as error:
            self.note(str(error))
            raise

    def _step_of(self, block: blocks.Packed) -> int:
        return 0 if block.serial < self.status.first_serial else block.step

    def _first(self, name: str, read: Callable[[Path], _T]) -> _T | None:
        return next(iter(self._read_all(name, read)), None)

    def _read_all(self, pattern: str, read: Callable[[Path], _T]) -> list[_T]:
        """Read matching files, and then those that a live writer has put in their place."""
        found: dict[Path, _T] = {}
        tried: set[Path] = set()
        for _ in range(_ATTEMPTS):
            if not (new := set(self.path.glob(pattern)) - tried):
                break
            tried |= new
            for path in sorted(new):
                try:
                    with decoding(path):
                        found[path] = read(path)
                except FileNotFoundError:
                    pass
                except Damaged as error:
                    self.note(str(error))
        return [found[path] for path in sorted(found)]

    def note(self, damage: str) -> None:
        """A file is named once, though checking and reading it may word its fault differently."""
        file = damage.partition(" ")[0]
        is_told = file.endswith(soundness.SUFFIXES) and any(d.startswith(file) for d in self.damage)
        if damage not in self.damage and not is_told:
            self.damage.append(damage)


def _at(items: Sequence[_T], position: int) -> _T | None:
    return items[position] if 0 <= position < len(items) else None
