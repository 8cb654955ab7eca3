"""The cursor of a prompt that steers a program. It follows the program from pause to pause."""

from __future__ import annotations

import functools
import time
from dataclasses import replace
from pathlib import Path

from tdbg.analysis import updates
from tdbg.analysis.index import StepIndex
from tdbg.analysis.job import Job
from tdbg.commands.cursor import Cursor
from tdbg.commands.live.standing import replacement
from tdbg.commands.registry import Registry
from tdbg.control.channel import Message, with_array
from tdbg.control.facts import facts_of
from tdbg.control.orders import Breakpoint, Order, Pause
from tdbg.control.output import Output
from tdbg.control.part import PausedPart
from tdbg.control.program import Program
from tdbg.errors import UsageError
from tdbg.model.families import INJECTION
from tdbg.model.graph import Ref, Tensor
from tdbg.model.stepping import Present, Stepper

_PATIENCE = 3.0  # seconds for a program that was asked to pause to come to an op


class StillRunning(UsageError):
    """The program has its order, and has not got there yet."""


class LiveCursor(Cursor):
    is_pausing = True  # A prompt is free only once it has asked a running program to pause.
    tells_verdict = True  # when the program ends

    def __init__(
        self, path: Path, registry: Registry, program: Program, output: Output | None = None
    ) -> None:
        super().__init__(path, registry)
        self.program, self.output = program, output
        self.breakpoints: dict[int, Breakpoint] = {}
        self.last_number = 0  # of a breakpoint
        self.at_hand: list[Ref] = []  # the inputs of the next op, or the outputs of the last
        self.waiting: list[str] = []  # the names of injections whose op has not run
        self._shown: tuple[str, Pause | None] = "running", None

    @property
    def pause(self) -> Pause | None:
        return self.program.pause if self.program.state == "paused" else None

    @property
    def first_step(self) -> int:
        """Before a step there is little to see in it, so it is the one that has just ended."""
        if (pause := self.pause) is None or self.any_part is not self.job.part:
            return super().first_step
        has_ended_one = pause.is_before_step and pause.step - 1 in self.part.kept_steps
        return pause.step - has_ended_one

    @property
    def expected(self) -> StepIndex | None:
        """The latest whole step, which the one in progress is likely to repeat."""
        pause = self.pause
        earlier = [step for step in self.part.kept_steps if pause and step < pause.step]
        return self.index_of(earlier[-1]) if earlier else None

    @property
    def is_steerable(self) -> bool:
        return self.program.state in ("running", "paused")

    def attach(self) -> None:
        """Raises unless the program can be told what to do."""
        if not self.is_steerable:
            raise UsageError(self.program.why_not_paused)

    def ask_to_pause(self) -> None:
        if self.program.state == "running":
            self.program.tell("pause")

    def paused(self) -> Pause:
        """Waits for a program that is still on its way to a pause."""
        self.wait("waiting for the program")
        if (pause := self.pause) is None:
            raise UsageError(self.program.why_not_paused)
        self.return_to_pause()
        return pause

    def return_to_pause(self) -> None:
        """From another rank, which is read from its files and cannot be steered."""
        if self.pause is not None and self.any_part is not self.job.part:
            self.switch_to(None)
            self._chosen = None

    def resume(self, order: Order) -> None:
        """Returns at the next pause or at the end. Cancelling asks the program to pause."""
        self.paused()
        points = list(self.breakpoints.values()) if order.is_recorded else []
        self.program.resume(replace(order, breakpoints=points))
        self.wait("running; Ctrl-C pauses")

    def wait(self, task: str) -> None:
        program, progress = self.program, self.progress
        if program.state == "running":
            progress.stand = progress.stand._replace(task=task)
            program.wait(lambda: progress.is_cancelled)
        if program.state == "running":
            program.tell("pause")
            deadline = time.monotonic() + _PATIENCE
            program.wait(lambda: time.monotonic() > deadline)
        if program.state != "running":
            progress.is_cancelled = False  # It has done what Ctrl-C asked for.
        self.catch_up()

    def catch_up(self) -> None:
        """Look at the program as it is now, if that has changed."""
        program = self.program
        program.poll()
        if program.state != self._shown[0] or program.pause is not self._shown[1]:
            self._shown = program.state, program.pause
            self.refresh()

    def refresh(self) -> None:
        self._chosen = self.stepper = None
        if (pause := self.pause) is None:
            super().reload()
            return
        snapshot = self.program.ask(Message("snapshot", {}))
        part, self._switched = self.job.part, None
        if isinstance(part, PausedPart) and part.is_of(snapshot):
            part.take(snapshot)
            self._indexes.pop(pause.step, None)
        else:
            self.job = Job(self.job.path, [PausedPart(self.program, snapshot)])
            self._readings = {}
        self.forget_values()
        self.at_hand = [Ref(*ref) for ref in snapshot.fields["at_hand"]]
        self.waiting = snapshot.fields["waiting"]
        for name in pause.filters:
            self.registry.filters[name] = functools.partial(_passes, name)

    def reload(self) -> None:
        self.refresh()

    def new_stepper(self) -> Stepper:
        from tdbg.commands.live.stepper import LiveStepper

        if not self.is_steerable:
            raise UsageError(
                f"{self.program.why_not_paused} `tdbg open` steps through its recording."
            )
        self.return_to_pause()
        return LiveStepper(self)

    def present(self, tensor: Tensor) -> Present | None:
        """An injection is a node of its own, but the user knows it by the name that it replaced."""
        index = self.index_of(tensor.node.block.step)
        if self.stepper is not None and tensor.own_name:
            writes = updates.writes_by_tensor([tensor.node.block]).get(tensor, [])
            if writes and writes[-1].layout is tensor.layout and writes[-1].node.op != INJECTION:
                return Present(
                    self.values.of(writes[-1]), f"It was updated by {writes[-1].node.name}."
                )
            tensor = (
                writes[-1].node.inputs[0] if writes and writes[-1].node.op == INJECTION else tensor
            )
        injected = replacement(index, tensor)
        if injected is None:
            return None
        note = f"This is the injected value, which the recording calls {injected.name}."
        return Present(self.values.of(injected), note)


def live(cursor: Cursor) -> LiveCursor:
    if not isinstance(cursor, LiveCursor):
        raise UsageError("that steers a running program. Use `tdbg debug` or `tdbg attach`.")
    cursor.return_to_pause()
    return cursor


def _passes(name: str, cursor: Cursor, tensor: Tensor) -> bool:
    """A filter that the program has added runs in the program."""
    program, fields = live(cursor).program, {"filter": name, "facts": facts_of(tensor)}
    reply = program.ask(Message("filter", fields))
    if reply.kind == "needs_values":
        reply = program.ask(with_array("filter", cursor.array(tensor), **fields))
    return bool(reply.fields["passes"])
