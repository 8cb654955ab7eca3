"""The cursor of a front end that stays in use while the program runs, as the web page does.

A prompt waits for the next pause. This one waits a moment at most, and `catch_up` finds the pause
later. It can also follow a program by its files alone, and attach when asked to.
"""

from __future__ import annotations

import time
from pathlib import Path
from typing import Literal

from tdbg.commands.cursor import Cursor
from tdbg.commands.live.cursor import LiveCursor
from tdbg.commands.registry import Registry
from tdbg.control import writers
from tdbg.control.attached import Attached
from tdbg.control.orders import Order, Pause
from tdbg.control.program import Process, Program
from tdbg.control.rendezvous import Listener
from tdbg.errors import UsageError, ValueUnavailable
from tdbg.model.dtypes import Array
from tdbg.model.graph import Tensor
from tdbg.model.op import Kind
from tdbg.model.stepping import Present, Stepper
from tdbg.recording.part import Part

Phase = Literal["waiting", "running", "paused", "ended"]

_MOMENT = 0.7  # seconds, in which a short move ends without showing as a run


class _Program(Program):
    @property
    def why_not_paused(self) -> str:
        is_over = self.state == "ended"
        return super().why_not_paused if is_over else "the program is not paused. Pause it first."


class _Stranger:
    """A process that was never attached to. Its files say whether it has ended."""

    is_child = False
    exit_status = None

    def has_ended(self) -> bool:
        return False

    def send_signal(self, number: int) -> None:
        raise UsageError("the program is not attached to.")


class FollowingCursor(LiveCursor):
    """`readings` rises each time that it has read the recording or the program anew."""

    def __init__(
        self,
        path: Path,
        registry: Registry,
        listener: Listener | None = None,
        child: Process | None = None,
    ) -> None:
        self.writers = self._writers_read = writers.look(path)
        super().__init__(path, registry, _Program(listener, child or _Stranger()))
        self.is_pausing, self.readings = listener is not None, 0
        self._shown = self.program.state, None
        self._attached_rank: int | None = None
        self._paused_name: str | None = None

    @property
    def phase(self) -> Phase:
        state = self.program.state
        if state in ("paused", "ended"):
            return state
        is_starting = not self.writers.has_ops
        return "waiting" if self.is_pausing or is_starting else "running"

    @property
    def is_behind(self) -> bool:
        """Whether the files hold steps that it has not read."""
        return self.pause is None and self.writers.steps != self._writers_read.steps

    @property
    def is_steerable(self) -> bool:
        can_attach = self.program.state == "detached" and bool(self.writers.ranks_here)
        return super().is_steerable or can_attach

    @property
    def first_step(self) -> int:
        """The last step of a program that runs is often written only in part."""
        pause = self.pause if self.any_part is self.job.part else None
        if pause is not None and pause.step - 1 in self.part.kept_steps:
            # A pause that was asked for often falls on a step's first op.
            nodes = self.index_of(pause.step).nodes
            if pause.is_before_op and all(node.kind is Kind.LEAF for node in nodes):
                return pause.step - 1
        is_settled = self.phase in ("paused", "ended") or self.writers.is_listening
        if is_settled or self.job.status == "nonfinite":
            return super().first_step
        last = self.part.kept_steps[-1]
        return last - (last - 1 in self.part.kept_steps)

    @property
    def last_paused(self) -> Part | None:
        """The part of the rank that was paused last, for as long as that runs."""
        part = self.job.roster.by_name.get(self._paused_name or "")
        return part if part and part.status.ending == "running" and self.phase != "ended" else None

    def attach(self) -> None:
        """The program, or the rank that is shown, then pauses at its next op."""
        program, path = self.program, self.job.path.absolute()
        here, shown = self.writers.ranks_here, self.any_part and self.any_part.status.rank
        rank = shown if shown is not None and shown in here else min(here, default=0)
        is_free = program.state == "running" and not (self.is_pausing or program.is_ending)
        is_at_other = self._attached_rank not in (None, rank) and not program.process.is_child
        if program.state == "detached" or (is_free and is_at_other and shown == rank):
            process = program.process if program.process.is_child else Attached(path, rank)
            listener = Listener(path, rank)  # If another prompt has that rank, nothing changes.
            program.detach()
            self.program, self.is_pausing = _Program(listener, process), True
            self._shown, self._attached_rank = (self.program.state, None), rank
        super().attach()

    def ask_to_pause(self) -> None:
        self.attach()
        super().ask_to_pause()
        self.is_pausing = self.program.state == "running"

    def resume(self, order: Order) -> None:
        super().resume(order)
        self._linger()

    def wait(self, task: str) -> None:
        if self.is_pausing:
            self._linger()

    def paused(self) -> Pause:
        self.catch_up()
        return super().paused()

    def catch_up(self) -> None:
        """New steps alone are not read, since that takes time and changes what is shown."""
        program = self.program
        program.poll()
        if program.state != "paused":
            self.writers = writers.look(self.job.path)
            self._settle_whether_ended()
        self.is_pausing = self.is_pausing and program.state == "running"
        if self.writers.is_explaining and program.state != "paused" and self._shown[0] != "paused":
            return  # The verdict is about to be stored, and would be worked out here too.
        if (self._shown[0], program.state) == ("running", "detached"):
            self._shown = program.state, program.pause
        super().catch_up()
        if program.state != "paused" and _marks(self.writers) != _marks(self._writers_read):
            self.refresh()

    def refresh(self) -> None:
        self._writers_read, self.readings = self.writers, self.readings + 1
        if self.stepper is not None:
            self.close_stepper()
        super().refresh()
        if self.pause is not None:
            self._paused_name = self.rank

    def new_stepper(self) -> Stepper:
        if self.phase == "ended":
            return Cursor.new_stepper(self)
        self.paused()
        return super().new_stepper()

    def present(self, tensor: Tensor) -> Present | None:
        return Cursor.present(self, tensor) if self.phase == "ended" else super().present(tensor)

    def tensor(self, name: str) -> Tensor:
        pause, before = self.pause, self.expected
        is_open = pause is not None and self.index.number == pause.step
        if is_open and before and before.find(name) and self.find_tensor(name) is None:
            raise UsageError(
                f"step {self.index.number} has not got to {name} yet. Run to it, or look at "
                f"step {before.number}."
            )
        return super().tensor(name)

    def recorded_array(self, tensor: Tensor) -> Array:
        try:
            return super().recorded_array(tensor)
        except ValueUnavailable:
            if self.pause is not None or not self.is_steerable:
                raise
            raise ValueUnavailable(
                f"the values of {tensor.name} are in the running program. Pause it to see those "
                "of its latest steps."
            ) from None

    def close(self) -> None:
        self.program.detach()

    def _linger(self) -> None:
        deadline = time.monotonic() + _MOMENT
        self.program.wait(lambda: time.monotonic() > deadline)
        self.catch_up()

    def _settle_whether_ended(self) -> None:
        """With no channel, only the files tell. A script may also start another process."""
        program, process = self.program, self.program.process
        if program.state in ("detached", "ended"):
            has_ended = process.has_ended() if process.is_child else self.writers.is_over
            program.state = "ended" if has_ended else "detached"


def _marks(seen: writers.Writers) -> tuple[bool, ...]:
    return seen.has_ops, seen.has_harm, seen.is_active
