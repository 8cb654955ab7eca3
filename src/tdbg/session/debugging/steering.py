"""A session's link to a prompt: when it is made, and when it ends."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from tdbg.model.columns import Columns
from tdbg.model.hits import Halt
from tdbg.recording import folder
from tdbg.session.engine import Engine

if TYPE_CHECKING:
    from tdbg.control.channel import Message
    from tdbg.session.debugging.controller import Controller
    from tdbg.session.watching.watcher import Watcher


class Steering:
    """Until a prompt asks, this costs a look at a file's name now and then."""

    write_progress: Callable[[], Path]
    _engine: Engine

    def __init__(self, recording: Path, rank: int, watcher: Callable[[], Watcher]) -> None:
        self.is_attached_late = self.is_terminated = False
        self._recording, self._rank, self._watcher = recording, rank, watcher
        self._socket = folder.control_socket(recording, rank)
        self._controller: Controller | None = None
        self._refused: tuple[int, int] | None = None
        self._pid = os.getpid()

    def set_rank(self, rank: int) -> None:
        self._rank, self._socket = rank, folder.control_socket(self._recording, rank)

    def begin(self, engine: Engine, write_progress: Callable[[], Path]) -> None:
        """The process is recorded. A prompt that listens already wants it before step 0."""
        self._engine, self.write_progress = engine, write_progress
        self.look_for_prompt(is_late=False)

    @property
    def is_recording(self) -> bool:
        return self._controller is None or self._controller.is_recording

    @property
    def has_prompt(self) -> bool:
        return self._controller is not None

    def look_for_prompt(self, *, is_late: bool = True) -> None:
        """A socket that a killed prompt left behind is tried only once."""
        if self._controller is not None or (found := self._socket_now()) in (None, self._refused):
            return
        from tdbg.control import rendezvous
        from tdbg.session.debugging.controller import Controller

        self._refused, self.is_attached_late = found, is_late
        call = functools.partial(rendezvous.call, self._recording, self._rank)
        with self._engine.recorder.lock:
            self._controller = Controller(self._engine.recorder, self, call)
            self._engine.set_gate(self._controller)

    def on_training(self) -> None:
        if self._controller is not None:
            self._controller.on_model_call()

    def on_block(self, block: Columns) -> None:
        if self._controller is not None:
            self._controller.on_block(block)

    def pause_at(self, halt: Halt) -> bool:
        return self._controller is not None and self._controller.pause_at(halt)

    def pause_before_the_end(self) -> None:
        if self._controller is not None:
            self._controller.pause_before_the_end()

    def change_watchpoints(self, message: Message) -> list[int]:
        from tdbg.session.debugging import filters
        from tdbg.watching.watchpoint import of_stored

        if message.kind == "unwatch":
            self._watcher().delete(message.fields["numbers"])
            return []
        new = [of_stored(fields, filters.test) for fields in message.fields["new"]]
        return self._watcher().add(new, is_of_prompt=True)

    @property
    def framework_folder(self) -> str:
        return self._engine.folder

    def has_op(self, op: str) -> bool:
        return self._engine.has_op(op)

    def read_summaries(self) -> None:
        self._engine.read_summaries()

    def on_detach(self) -> None:
        controller, self._controller = self._controller, None
        if controller is not None:
            self._engine.set_gate(None)
            controller.close(is_forked=os.getpid() != self._pid)

    def on_terminate(self) -> None:
        self.is_terminated = True
        self._engine.set_gate(None)

    def _socket_now(self) -> tuple[int, int] | None:
        try:
            status = os.stat(self._socket)
        except OSError:
            return None
        return status.st_ino, status.st_ctime_ns
