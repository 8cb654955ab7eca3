"""What a command works on: a recording, and the rank and step that the user is at."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from tdbg.analysis.changing.stepper import RecordedStepper
from tdbg.analysis.collector import collector_paused
from tdbg.analysis.index import StepIndex
from tdbg.analysis.job import Job
from tdbg.analysis.replaying.values import Values
from tdbg.analysis.verdict import Verdict
from tdbg.commands import settings
from tdbg.commands.links import Links
from tdbg.commands.progress import Progress
from tdbg.commands.source import Excerpts
from tdbg.commands.suggest import hint
from tdbg.errors import UsageError
from tdbg.model.dtypes import Array
from tdbg.model.dumped import DumpedStep
from tdbg.model.graph import Node, Tensor
from tdbg.model.location import SourceFile
from tdbg.model.stepping import Present, Stepper
from tdbg.recording import folder
from tdbg.recording.part import Part

if TYPE_CHECKING:
    from tdbg.commands.registry import Registry

_MOST_READINGS = 4


@dataclass
class _Reading:
    """What has been read of one part."""

    indexes: dict[int, StepIndex] = field(default_factory=dict)
    values: Values | None = None
    excerpts: Excerpts | None = None


class Cursor:
    def __init__(self, subject: Path | Job, registry: Registry) -> None:
        self.registry, self.progress = registry, Progress()
        self.job = subject if isinstance(subject, Job) else Job(subject)
        self.stepper: Stepper | None = None
        self.against: Path | None = None  # the run that `diff` compares this one with
        self.is_confined = False  # as the web page's is: it runs no Python, and names no file
        self.defers_collection = False  # A long step then shows sooner, and one later view waits.
        self._chosen: int | None = None
        self._visited: int | None = None
        self._switched: Part | None = None  # None is the job's own choice.
        self._home: tuple[Part | None, int | None] | None = None  # while another rank is visited
        self._readings: dict[Part, _Reading] = {}

    @functools.cached_property
    def saved_settings(self) -> tuple[settings.Settings, list[str]]:
        return settings.load()

    @property
    def settings(self) -> settings.Settings:
        return self.saved_settings[0]

    @property
    def any_part(self) -> Part | None:
        """As `part`, but it may hold no ops."""
        return self._switched or self.job.part

    @property
    def part(self) -> Part:
        """The one that the running command looks at."""
        if (part := self.any_part) is None or not part.kept_steps:
            raise self._no_ops(part)
        return part

    @property
    def rank(self) -> str | None:
        """The name of that part, if there are several."""
        roster, part = self.job.roster, self.any_part
        return roster.name_of(part) if part and roster.is_several else None

    @property
    def chosen_rank(self) -> str | None:
        """As `rank`, but None for the job's own choice, which may change while the job runs."""
        return self.rank if self._switched else None

    @property
    def verdict(self) -> Verdict | None:
        """The job's, if it is about this part."""
        return self.job.verdict if self.any_part is self.job.part else None

    @property
    def values(self) -> Values:
        reading = self._reading
        reading.values = reading.values or Values(self.part, self.on_replayed_op)
        return reading.values

    def on_replayed_op(self, done: int, total: int) -> None:
        self.progress.report("replaying ops", done, total)

    @property
    def excerpts(self) -> Excerpts:
        reading, cwd = self._reading, self.job.manifest["cwd"]
        reading.excerpts = reading.excerpts or Excerpts(self.part.sources, cwd, full=False)
        return reading.excerpts

    @property
    def first_step(self) -> int:
        """Where a recording opens: at the origin's step, else at the error's, else at the last."""
        part, verdict = self.part, self.job.verdict
        if verdict is not None and verdict.recorded_step in part.kept_steps:
            return verdict.recorded_step
        failure = part.status.failure
        node = part.node(failure.node) if failure and failure.node else None
        return part.kept_steps[-1] if node is None else node.block.step

    @property
    def position(self) -> int:
        """The step that the user is at."""
        if self._chosen is None:
            self._chosen = self.first_step
        return self._chosen

    @property
    def index(self) -> StepIndex:
        """The step that the running command looks at."""
        return self.index_of(self.position if self._visited is None else self._visited)

    @property
    def links(self) -> Links:
        return self.links_in(self.index.number)

    def links_in(self, step: int) -> Links:
        part, own_step = self._home or (self.any_part, self.position)
        return Links(
            None if step == own_step and step == self.position else step,
            None if part is self.any_part else self.rank,
        )

    def index_of(self, number: int) -> StepIndex:
        """A negative number counts from the end."""
        part = self.part
        number += part.step_count if -part.step_count <= number < 0 else 0
        if number not in (indexes := self._indexes):
            self.progress.report(f"reading step {number}")
            with collector_paused(defers=self.defers_collection):
                indexes[number] = StepIndex(part.step(number))
        return indexes[number]

    def go_to(self, number: int) -> None:
        number = self.index_of(number).number
        if number != self._chosen:
            self.close_stepper()
        self._chosen = number

    def switch_to(self, part: Part | None, step: int | None = None) -> None:
        """Stays at the step, or goes to the nearest that is kept. None is the job's own part."""
        target = part or self.job.part
        if target is not self.any_part or step is not None:
            step = self._nearest_kept(target, self._step_if_any if step is None else step)
            if (target, step) != (self.any_part, self._chosen):
                self.close_stepper()
            self._chosen = step
        self._switched = part

    def switch_to_rank(self, name: str | None) -> None:
        """For `--rank` on a command line, which may be left out."""
        if name is not None:
            self.switch_to(self.job.roster.find(name))

    @contextlib.contextmanager
    def looking_at(self, part: Part | None, *, as_own: bool = False) -> Iterator[None]:
        """As `switch_to`, for a while. Links name the rank, unless it is taken `as_own`."""
        if (target := part or self.job.part) is self.any_part:
            yield
            return
        job, step = self.job, self._step_if_any if self._visited is None else self._visited
        before = self._switched, self._chosen, self._visited, self._home, self.stepper
        self._chosen = self._nearest_kept(target, step)
        self._home = None if as_own else self._home or (self.any_part, before[1])
        self._switched, self._visited, self.stepper = part, None, None
        try:
            yield
        finally:
            self._switched, self._chosen, self._visited, self._home, self.stepper = before
            if self.job is not job:  # A running program has been read anew.
                self.stepper = None
                self._find_place_again()

    def require_ops(self, user: str) -> None:
        if isinstance(self.index.step, DumpedStep):
            raise UsageError(
                f"{user} runs ops again, and step {self.index.number} has only dumps, whose ops "
                "are never run. Record the program with `tdbg run` for that."
            )

    def new_stepper(self) -> Stepper:
        self.require_ops("the stepper")
        return RecordedStepper(self.index_of(self.position), self.values, self.tensor)

    def open_stepper(self) -> Stepper:
        if self.stepper is None:
            self.stepper = self.new_stepper()
        return self.stepper

    def close_stepper(self) -> None:
        stepper, self.stepper = self.stepper, None
        if stepper is not None:
            stepper.close()

    @contextlib.contextmanager
    def visiting(self, number: int | None) -> Iterator[None]:
        before = self._visited
        self._visited = before if number is None else self.index_of(number).number
        try:
            yield
        finally:
            self._visited = before

    def reload(self) -> None:
        """Read the recording again, and stay at the same rank and step if they are still there."""
        self.close_stepper()
        self.job, self._readings = Job(self.job.path), {}
        self._find_place_again()

    def forget_values(self) -> None:
        for reading in self._readings.values():
            reading.values = reading.excerpts = None

    def find_tensor(self, name: str) -> Tensor | None:
        return self.index.find(name)

    def tensor(self, name: str) -> Tensor:
        if (tensor := self.find_tensor(name)) is not None:
            return tensor
        index = self.index
        if (node := index.nodes_by_name.get(name.rpartition(":")[0] or name)) is not None:
            names = ", ".join(output.name for output in node.outputs)
            has = f"The outputs of {node.name}: {names}" if names else "That node has no output"
            raise UsageError(f"there is no tensor {name}. {has}.")
        near = hint(name, index.tensor_names, "`lt` lists them.")
        raise UsageError(f"step {index.number} has no tensor {name!r}.{near}")

    def node(self, name: str) -> Node:
        """A tensor's name stands for the node that made it."""
        index = self.index
        if (node := index.nodes_by_name.get(name)) is not None:
            return node
        if (tensor := self.find_tensor(name)) is not None:
            return tensor.node
        near = hint(name, index.nodes_by_name, "`lt` lists their tensors.")
        raise UsageError(f"step {index.number} has no node {name!r}.{near}")

    def source(self, name: str) -> SourceFile:
        """By its path, from here or from where the program ran, or by an end that is unique."""
        sources, shown = self.part.sources, self.excerpts.path
        whole = [name, os.path.normpath(os.path.join(self.job.manifest["cwd"], name))]
        found = [path for path in (*whole, os.path.abspath(name)) if path in sources][:1]
        found = found or [path for path in sources if path.endswith(os.sep + name)]
        if found[1:] and len(own := [p for p in found if p in self.index.user_files]) == 1:
            found = own
        if not found:
            near = hint(name, [*map(shown, sources)], "`ls` lists them.")
            raise UsageError(f"the recording has no source file {name!r}.{near}")
        if found[1:]:
            raise UsageError(f"{name} could be {' or '.join(map(shown, found[:4]))}.")
        return sources[found[0]]

    def array(self, tensor: Tensor) -> Array:
        """A tensor's values, read-only. While a stepper is open, they are its present ones."""
        if (present := self.present(tensor)) is not None:
            return present.values
        return self.recorded_array(tensor)

    def recorded_array(self, tensor: Tensor) -> Array:
        self.progress.report(f"reading {tensor.name}")
        with self.progress.interruptible(False):  # An import that is cut short cannot be redone.
            return self.values.of(tensor)

    def present(self, tensor: Tensor) -> Present | None:
        """The stepper's values for a tensor, if they are not the recorded ones."""
        if self.stepper is None:
            return None
        with self.progress.interruptible(False):
            return self.stepper.present(tensor)

    @property
    def _step_if_any(self) -> int | None:
        return self.position if self.any_part and self.any_part.kept_steps else None

    @property
    def _indexes(self) -> dict[int, StepIndex]:
        return self._reading.indexes

    @property
    def _reading(self) -> _Reading:
        """Only the latest few parts stay in memory, beside the job's own."""
        part, readings = self.part, self._readings
        readings[part] = reading = readings.pop(part, None) or _Reading()
        if len(readings) > _MOST_READINGS:
            held = self.job.part, self._home and self._home[0]
            oldest = next(each for each in readings if each not in held)
            del readings[oldest]
            oldest.forget()
        return reading

    def _nearest_kept(self, part: Part | None, step: int | None) -> int | None:
        if part is not None and part.kept_steps:
            return None if step is None else min(part.kept_steps, key=lambda n: abs(n - step))
        if part is not self.job.part:
            raise self._no_ops(part)
        return None

    def _find_place_again(self) -> None:
        self._switched = self._switched and self.job.roster.same_as(self._switched)
        if (part := self.any_part) is None or self._chosen not in part.kept_steps:
            self._chosen = None

    def _no_ops(self, part: Part | None) -> UsageError:
        if part is None or not self.job.roster.is_several:
            return UsageError(f"{folder.shown(self.job.path)} holds no ops.")
        why = f": {part.damage[0]}" if part.damage else "."
        return UsageError(f"rank {self.job.roster.name_of(part)} holds no ops{why}")


TensorFilter = Callable[[Cursor, Tensor], bool]
