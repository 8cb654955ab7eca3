"""Stands between capture and the files, for what the user has said about particular steps."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from tdbg.model.columns import Columns, Leaves
from tdbg.session.debugging.steering import Steering
from tdbg.sinks.file import FileSink

if TYPE_CHECKING:
    from tdbg.capture.recorder import Recorder
    from tdbg.session.dumping.dumper import Dumper
    from tdbg.session.watching.watcher import Watcher


class Tap:
    def __init__(
        self, sink: FileSink, steering: Steering, kept_steps: range, leaves: Callable[[int], Leaves]
    ) -> None:
        self.add_history, self.add_source = sink.add_history, sink.add_source
        self.watcher: Watcher | None = None
        self.dumper: Dumper | None = None
        self._steering = steering
        self._sink, self._kept_steps, self._leaves = sink, kept_steps, leaves

    def hash_tensors(self, recorder: Recorder) -> None:
        from tdbg.session.hashing import Hasher

        hasher, sink = Hasher(recorder), self._sink
        sink.hashes_of = hasher.hashes_of
        recorder.timeline.before_storing = lambda closed: sink.add_digest(hasher.finish(closed))

    def add_block(self, block: Columns, pins: Collection[int]) -> None:
        self._steering.on_block(block)
        # A block that made a NaN which lives on stays, or its origin would be lost.
        is_recorded = self._steering.is_recording or block.serial in list(pins)[1:]
        if not is_recorded:
            self._sink.drop_block(block.serial)
        else:
            self._sink.add_block(block, pins)
            if block.step in self._kept_steps:
                self._sink.keep_latest(self._leaves(block.serial))
        if self.dumper is not None:
            self.dumper.on_block(block)
        if self.watcher is not None:
            self.watcher.on_block(block, is_recorded=is_recorded)
