"""What the recording process stores on a harm, while the values are in memory."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from tdbg.analysis.collector import collector_paused
from tdbg.analysis.replaying.replay import Replayer
from tdbg.analysis.replaying.stores import LiveStore
from tdbg.model.columns import Leaves
from tdbg.model.dtypes import Array
from tdbg.model.graph import Tensor
from tdbg.model.outcome import Harmed
from tdbg.sinks.file import FileSink
from tdbg.sinks.flight import FlightRecorder

if TYPE_CHECKING:
    from tdbg.analysis.origins.explain import Explanation
    from tdbg.analysis.verdict import Verdict

_EVIDENCE_BYTES = 256 * 10**6


class HarmSaving:
    """Saves a harm, its verdict and its values. Each is tried, whatever became of the others."""

    def __init__(self, sink: FileSink, harm: Harmed) -> None:
        self.verdict: Verdict | None = None
        self.has_report = False  # whether the files hold what a report needs
        self.error: Exception | None = None  # the first
        self.harm, self._sink = harm, sink

    @contextlib.contextmanager
    def attempt(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.error = self.error or error

    def save(self, leaves: list[Leaves], *, is_last: bool) -> None:
        with self._sink.writing() as files, collector_paused(defers=True):
            if is_last:
                files.stop_growing()
            with self.attempt():
                self._sink.flush()
            has_harm = False
            with self.attempt():
                files.set_harm(self.harm)
                has_harm = True
            with self.attempt():
                self._explain(files, leaves)
            self.has_report &= has_harm
            for block in leaves:
                self._sink.status.over_disk |= not files.add_values(block)

    def _explain(self, files: FlightRecorder, leaves: list[Leaves]) -> None:
        explainer = Explainer(self._sink, files, leaves)
        if (harmed := explainer.part.tensor(self.harm.tensor)) is None:
            raise LookupError("the ops that led to the harm are missing")
        self.verdict, evidence = explainer.explain(self.harm, harmed)
        files.set_verdict(self.verdict.to_json())
        self.has_report = True
        explainer.keep(self.verdict, evidence, self.harm.step)


class Explainer:
    """Explains by the values that are still in memory. It needs the sink's `writing`."""

    def __init__(self, sink: FileSink, files: FlightRecorder, leaves: list[Leaves]) -> None:
        self.part = sink.read_back()
        self.replayer = Replayer(LiveStore(leaves), self.part.status)
        self._files = files

    def explain(self, harm: Harmed | None, tensor: Tensor) -> Explanation:
        # A healthy run does not wait for it to load.
        from tdbg.analysis.origins.explain import explain

        with np.errstate(all="ignore"):  # The program may have set NumPy to raise.
            return explain(self.part, self.replayer, harm, tensor)

    def keep(self, verdict: Verdict, evidence: list[Tensor], step: int, share: int = 2) -> None:
        """Store the steps and the tensors that it speaks of, in one `share` of the room."""
        path = (tensor.node.block.step for tensor in evidence)
        for number in dict.fromkeys([verdict.recorded_step, step, *path]):
            self.part.status.over_disk |= not self._files.keep_for_good(self.part.packed(number))
        room = min(self._files.room_for_values() // share, _EVIDENCE_BYTES)
        for block in _as_leaves(self.replayer, evidence, room):
            self._files.add_values(block)


def _as_leaves(replayer: Replayer, tensors: list[Tensor], room: int) -> list[Leaves]:
    blocks: dict[int, Leaves] = {}
    for tensor in dict.fromkeys(tensors):
        if replayer.is_at_hand(tensor) and tensor.layout.nbytes <= room:
            room -= tensor.layout.nbytes
            block = blocks.setdefault(tensor.ref.serial, Leaves(tensor.ref.serial, {}, {}))
            block.tensors[tensor.position] = (
                tensor.layout.nbytes,
                functools.partial(_stored, replayer, tensor),
            )
    return list(blocks.values())


def _stored(replayer: Replayer, tensor: Tensor) -> Array:
    stored: Array = replayer.value(tensor)[tensor.layout.unrepeated]
    return stored
