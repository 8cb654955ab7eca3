"""Stands between capture and the files, for what the user has said about particular steps."""

from __future__ import annotations

from collections.abc import Callable, Collection

from tdbg.model.columns import Columns, Leaves
from tdbg.session.debugging.steering import Steering
from tdbg.sinks.file import FileSink


class Tap:
    def __init__(
        self, sink: FileSink, steering: Steering, kept_steps: range, leaves: Callable[[int], Leaves]
    ) -> None:
        self.add_history, self.add_source = sink.add_history, sink.add_source
        self._steering = steering
        self._sink, self._kept_steps, self._leaves = sink, kept_steps, leaves

    def add_block(self, block: Columns, pins: Collection[int]) -> None:
        self._steering.on_block(block)
        # A block that made a NaN which lives on stays, or its origin would be lost.
        if not self._steering.is_recording and block.serial not in list(pins)[1:]:
            self._sink.drop_block(block.serial)
            return
        self._sink.add_block(block, pins)
        if block.step in self._kept_steps:
            self._sink.keep_latest(self._leaves(block.serial))
